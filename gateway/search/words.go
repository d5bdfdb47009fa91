package search

import (
	"hash/fnv"
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// A term is the hash of a word, which is smaller and quicker to compare.
type term uint64

// tokenise returns the terms in the first size bytes of texts.
func tokenise(size int, texts ...string) []term {
	var terms []term
	for _, text := range texts {
		text = text[:min(len(text), size)]
		size -= len(text)
		for _, word := range words(text) {
			hash := fnv.New64a()
			hash.Write([]byte(word))
			terms = append(terms, term(hash.Sum64()))
		}
	}
	return terms
}

// words splits text at punctuation and at changes of case or kind, and folds
// case and accents. Scripts that are written without spaces give each pair of
// neighbouring characters.
func words(text string) []string {
	runes := []rune(norm.NFC.String(strings.Map(dropAccent, norm.NFKD.String(text))))
	fold := cases.Fold()
	var words []string
	for start, end := 0, 0; start < len(runes); start = end {
		for end++; end < len(runes) && !breaksAt(runes, end); {
			end++
		}
		word := runes[start:end]
		switch kindOf(word[0]) {
		case letter, digit:
			words = append(words, fold.String(string(word)))
		case unspaced:
			for i, r := range word {
				// One Han character can be a word by itself.
				if len(word) == 1 || unicode.Is(unicode.Han, r) {
					words = append(words, string(r))
				}
				if i > 0 {
					words = append(words, string(word[i-1:i+1]))
				}
			}
		}
	}
	return words
}

// dropAccent removes the marks of Latin, Greek and Cyrillic. In other scripts a
// mark is part of the spelling.
func dropAccent(r rune) rune {
	if '\u0300' <= r && r <= '\u036f' {
		return -1
	}
	return r
}

type kind int

const (
	separator kind = iota
	letter
	digit
	unspaced
)

func kindOf(r rune) kind {
	switch {
	case unicode.IsDigit(r):
		return digit
	case !unicode.IsLetter(r) && !unicode.IsMark(r) || unicode.Is(unicode.Variation_Selector, r):
		return separator
	// Korean has spaces, but joins its particles to the word before them.
	case r > unicode.MaxLatin1 && (r == 'ー' || unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai)):
		return unspaced
	}
	return letter
}

// breaksAt reports whether a word ends before runes[i], as in get|HTTP|Status|2.
func breaksAt(runes []rune, i int) bool {
	before, r := runes[i-1], runes[i]
	if kindOf(before) != kindOf(r) {
		return true
	}
	lowerAt := func(j int) bool { return j < len(runes) && unicode.IsLower(runes[j]) }
	// The last capital of a run starts a word, except in a plural such as URLs.
	startsWord := lowerAt(i+1) && (runes[i+1] != 's' || lowerAt(i+2))
	return unicode.IsUpper(r) && (unicode.IsLower(before) || startsWord)
}
