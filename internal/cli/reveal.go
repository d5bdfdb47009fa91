package cli

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
)

// isHidden reports whether a terminal would obey r, draw nothing for it, or let it pass for a space.
func isHidden(r rune) bool {
	const brailleBlank = '\u2800'
	return !unicode.IsPrint(r) || r == brailleBlank || unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}

// reveal writes the hidden characters of one line as escapes. Backslashes in it must be escaped already.
func reveal(quoted string) string {
	return escapeHidden(quoted, func(r rune) string {
		if r > 0xffff {
			return fmt.Sprintf(`\U%08x`, r)
		}
		return fmt.Sprintf(`\u%04x`, r)
	})
}

// revealJSON is reveal for JSON text, whose meaning it keeps.
func revealJSON(text string) string {
	return escapeHidden(text, func(r rune) (escape string) {
		if r == '\n' { // which JSON has only between tokens
			return "\n"
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escape += fmt.Sprintf(`\u%04x`, unit)
		}
		return escape
	})
}

func escapeHidden(text string, escape func(rune) string) string {
	var out strings.Builder
	for _, r := range text {
		if isHidden(r) {
			out.WriteString(escape(r))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
