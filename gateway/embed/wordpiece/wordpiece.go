// Package wordpiece splits text into BERT's tokens, as Hugging Face's tokenizers library does.
package wordpiece

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// A Tokenizer is safe for concurrent use.
type Tokenizer struct {
	vocab                map[string]int32
	added                [256][]addedToken // by first byte
	first, last, unknown int32
	prefix               string // of a piece that continues a word
	maxWord              int

	clean, chinese, lowercase, stripAccents bool
}

// Encode returns [CLS], the tokens of text and [SEP]: at most limit ids, which must be
// at least 2. It stops reading text once it has enough.
func (t *Tokenizer) Encode(text string, limit int) []int32 {
	s := scanner{Tokenizer: t, ids: append(make([]int32, 0, min(limit, len(text)/3+2)), t.first)}
	for text != "" && len(s.ids) < limit-1 {
		if a := t.addedAt(text); a.Content != "" {
			s.endWord()
			s.ids, text = append(s.ids, a.ID), text[len(a.Content):]
			continue
		}
		r, size := utf8.DecodeRuneInString(text)
		s.normalize(r)
		text = text[size:]
	}
	s.endWord()
	return append(s.ids[:min(len(s.ids), limit-1)], t.last)
}

func (t *Tokenizer) addedAt(text string) (longest addedToken) {
	for _, a := range t.added[text[0]] {
		if len(a.Content) > len(longest.Content) && strings.HasPrefix(text, a.Content) {
			longest = a
		}
	}
	return longest
}

// A scanner takes characters one by one, and turns each word into ids as it ends.
type scanner struct {
	*Tokenizer
	ids    []int32
	word   []byte
	length int    // of the word, in characters
	piece  []byte // scratch
}

func (s *scanner) normalize(r rune) {
	switch {
	case s.clean && isControl(r):
	case s.chinese && isChinese(r):
		s.endWord()
		s.fold(r)
		s.endWord()
	default:
		s.fold(r)
	}
}

// fold drops accents and case.
func (s *scanner) fold(r rune) {
	switch {
	case s.stripAccents && r >= utf8.RuneSelf:
		for _, part := range norm.NFD.String(string(r)) {
			if !unicode.Is(unicode.Mn, part) {
				s.add(part)
			}
		}
	case s.lowercase && r == 'İ': // the one letter whose lower case is two characters
		s.add('i')
		s.add('\u0307')
	default:
		s.add(r)
	}
}

func (s *scanner) add(r rune) {
	if s.lowercase {
		r = unicode.ToLower(r)
	}
	switch {
	case unicode.IsSpace(r):
		s.endWord()
	case unicode.IsPunct(r) || r < utf8.RuneSelf && unicode.IsSymbol(r):
		s.endWord()
		s.word, s.length = utf8.AppendRune(s.word, r), 1
		s.endWord()
	default:
		if s.length++; s.length <= s.maxWord {
			s.word = utf8.AppendRune(s.word, r)
		}
	}
}

func (s *scanner) endWord() {
	if before := len(s.ids); s.length > s.maxWord || !s.split() {
		s.ids = append(s.ids[:before], s.unknown)
	}
	s.word, s.length = s.word[:0], 0
}

// split takes the longest known piece off the word until nothing is left, or no piece is known.
func (s *scanner) split() bool {
	for rest, prefix := s.word, ""; len(rest) > 0; prefix = s.prefix {
		s.piece = append(append(s.piece[:0], prefix...), rest...)
		for n := len(rest); ; n-- {
			if n == 0 {
				return false
			}
			if id, ok := s.vocab[string(s.piece[:len(prefix)+n])]; ok {
				s.ids, rest = append(s.ids, id), rest[n:]
				break
			}
		}
	}
	return true
}

func isControl(r rune) bool {
	if r < utf8.RuneSelf {
		return unicode.IsControl(r) && r != '\t' && r != '\n' && r != '\r'
	}
	return r == utf8.RuneError || unicode.In(r, unicode.Cc, unicode.Cf, unicode.Co)
}

// isChinese has the ideographs that Hugging Face's library sets apart, which omit U+2B820 to U+2B91F.
func isChinese(r rune) bool {
	return 0x3400 <= r && r <= 0x4DBF || 0x4E00 <= r && r <= 0x9FFF || 0xF900 <= r && r <= 0xFAFF ||
		0x20000 <= r && r <= 0x2A6DF || 0x2A700 <= r && r <= 0x2B81F || 0x2B920 <= r && r <= 0x2CEAF ||
		0x2F800 <= r && r <= 0x2FA1F
}
