package search

import (
	"hash/fnv"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// A term is the hash of a word's stem, which is smaller and quicker to compare.
// Its lowest bit is set if the word is a number.
type term uint64

func (t term) isNumber() bool { return t&1 == 1 }

func newTerm(word string) term {
	hash := fnv.New64a()
	hash.Write([]byte(word))
	t := term(hash.Sum64()) << 1
	if first, _ := utf8.DecodeRuneInString(word); unicode.IsDigit(first) {
		t |= 1
	}
	return t
}

// tokenise returns the terms in the first size bytes of texts.
func tokenise(size int, texts ...string) []term {
	var terms []term
	for _, text := range texts {
		text = text[:min(len(text), size)]
		size -= len(text)
		terms = appendTerms(terms, words(text))
	}
	return terms
}

func appendTerms(terms []term, words []string) []term {
	terms = slices.Grow(terms, len(words))
	for _, word := range words {
		if !isStopWord(word) {
			terms = append(terms, newTerm(stem(word)))
		}
	}
	return terms
}

// words splits text at punctuation and at changes of case or kind, and folds
// case and accents. Scripts that are written without spaces give each pair of
// neighbouring characters.
func words(text string) []string {
	fold := strings.ToLower
	if !isASCII(text) {
		text, fold = norm.NFC.String(strings.Map(dropAccent, norm.NFKD.String(text))), cases.Fold().String
	}
	words := make([]string, 0, len(text)/5)
	for text != "" {
		first, size := utf8.DecodeRuneInString(text)
		kind, word := kindOf(first), text
		for i, r := range text[size:] {
			if kindOf(r) != kind {
				word = text[:size+i]
				break
			}
		}
		switch text = text[len(word):]; kind {
		case letter, digit:
			// The whole stays beside its parts, so that "github" finds "GitHub".
			words = append(words, fold(word))
			for _, part := range splitCase(word) {
				words = append(words, fold(part))
			}
		case unspaced:
			word := []rune(word)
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

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII })
}

// spaced writes an identifier as words: "getHTTPStatus_v2" is "get HTTP Status v2".
func spaced(name string) string {
	var parts []string
	for word := range strings.FieldsFuncSeq(name, func(r rune) bool { return kindOf(r) == separator }) {
		if split := splitCase(word); split != nil {
			parts = append(parts, split...)
		} else {
			parts = append(parts, word)
		}
	}
	return strings.Join(parts, " ")
}

// withoutNumbers drops an example's sample values, which would draw any intent that has the same.
func withoutNumbers(text string) string {
	return strings.Join(slices.DeleteFunc(strings.Fields(text), func(word string) bool { return !strings.ContainsFunc(word, unicode.IsLetter) }), " ")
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
	case r <= unicode.MaxLatin1 && unicode.IsLetter(r):
		return letter
	case r <= unicode.MaxLatin1, !unicode.IsLetter(r) && !unicode.IsMark(r), unicode.Is(unicode.Variation_Selector, r):
		return separator
	// Korean has spaces, but joins its particles to the word before them.
	case r == 'ー', unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai):
		return unspaced
	}
	return letter
}

// splitCase splits word at its changes of case, as in get|HTTP|Status. It returns nil if there is none.
func splitCase(text string) []string {
	if strings.LastIndexFunc(text, unicode.IsUpper) <= 0 {
		return nil
	}
	word := []rune(text)
	lowerAt := func(i int) bool { return i < len(word) && unicode.IsLower(word[i]) }
	var parts []string
	start := 0
	for i := 1; i < len(word); i++ {
		// The last capital of a run starts a part, except in a plural such as URLs.
		startsPart := lowerAt(i+1) && (word[i+1] != 's' || lowerAt(i+2))
		if unicode.IsUpper(word[i]) && (lowerAt(i-1) || startsPart) {
			parts = append(parts, string(word[start:i]))
			start = i
		}
	}
	if start == 0 {
		return nil
	}
	return append(parts, string(word[start:]))
}
