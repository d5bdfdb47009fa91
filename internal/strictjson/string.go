package strictjson

import (
	"encoding/binary"
	"math/bits"
	"unicode/utf16"
	"unicode/utf8"
)

// skipPlain returns the offset of the first quote, backslash or control
// character from i on, or the length of data. It tests eight bytes at a time.
func skipPlain(data []byte, i int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(data); i += 8 {
		// A byte that is less than what is taken from it borrows, which sets its high bit.
		// Flipping bit 1 makes a quote the one character between controls and the rest.
		word := binary.LittleEndian.Uint64(data[i:])
		if word = (((word ^ ones*2) - ones*0x21) | ((word ^ ones*'\\') - ones)) &^ word & highs; word != 0 {
			return i + bits.TrailingZeros64(word)>>3
		}
	}
	for i < len(data) && data[i] >= ' ' && data[i] != '"' && data[i] != '\\' {
		i++
	}
	return i
}

// shortEscape has the character that each letter after a backslash stands for.
var shortEscape = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// unescape reads the escape at i. Its end is invalid if it is none, or half a surrogate pair.
func unescape(data []byte, i int) (r rune, end int) {
	if c := shortEscape[at(data, i+1)]; c != 0 {
		return rune(c), i + 2
	}
	switch r = codeUnit(data[i:]); {
	case r < 0:
		return 0, invalid
	case !utf16.IsSurrogate(r):
		return r, i + 6
	}
	if r = utf16.DecodeRune(r, codeUnit(data[i+6:])); r == utf8.RuneError {
		return 0, invalid
	}
	return r, i + 12
}

// codeUnit reads \uXXXX. It returns a negative number for anything else.
func codeUnit(text []byte) rune {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return -1
	}
	return hexDigit(text[2])<<12 | hexDigit(text[3])<<8 | hexDigit(text[4])<<4 | hexDigit(text[5])
}

func hexDigit(c byte) rune { return rune(hexDigits[c]) - 1 }

// hexDigits has one more than the value of each digit.
var hexDigits = [256]byte{
	'0': 1, 2, 3, 4, 5, 6, 7, 8, 9, 10,
	'A': 11, 12, 13, 14, 15, 16,
	'a': 11, 12, 13, 14, 15, 16,
}

// decode returns the text of a valid string, given all that follows its opening quote.
func decode(rest []byte) []byte {
	text := make([]byte, 0, len(rest))
	for i := 0; ; {
		next := skipPlain(rest, i)
		text = append(text, rest[i:next]...)
		for i = next; rest[i] == '\\'; {
			var r rune
			r, i = unescape(rest, i)
			text = utf8.AppendRune(text, r)
		}
		if rest[i] == '"' {
			return text
		}
	}
}
