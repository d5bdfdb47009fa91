// Package dotenv reads files of environment variables.
//
// A line is NAME=VALUE, with optional spaces and a leading "export". A "#" at the
// start of a line, or after a space, begins a comment. A quoted value may span
// lines; in double quotes, \n, \r, \t, \", \$ and \\ are escapes. Nothing is
// expanded, so a secret may hold a "$".
//
// The files hold secrets, so errors give a line's number and never its text.
package dotenv

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"irca/internal/textfile"
)

// MaxSize bounds a file. Systems accept little more as a whole environment.
const MaxSize = 1 << 20

var (
	assignment = regexp.MustCompile(`^(?:export[ \t]+)?([A-Za-z_][A-Za-z0-9_.-]*)[ \t]*=`)
	comment    = regexp.MustCompile(`[ \t]#`)
	newlines   = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	escapes    = strings.NewReplacer(`\n`, "\n", `\r`, "\r", `\t`, "\t", `\"`, `"`, `\$`, "$", `\\`, `\`)
)

// Read returns a file's variables as NAME=VALUE, in the order written. Of two
// with one name, the later is meant.
func Read(path string) ([]string, error) {
	text, err := textfile.Read(path, MaxSize)
	if err != nil {
		return nil, err
	}
	variables, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return variables, nil
}

func parse(text string) (variables []string, err error) {
	text = newlines.Replace(text)
	for rest := strings.TrimSpace(text); rest != ""; rest = strings.TrimSpace(rest) {
		if rest[0] == '#' {
			_, rest, _ = strings.Cut(rest, "\n")
			continue
		}
		variable, after, err := cutVariable(rest)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", 1+strings.Count(text[:strings.LastIndex(text, rest)], "\n"), err)
		}
		variables, rest = append(variables, variable), after
	}
	return variables, nil
}

func cutVariable(text string) (variable, rest string, err error) {
	line, _, _ := strings.Cut(text, "\n")
	match := assignment.FindStringSubmatch(line)
	if match == nil {
		return "", "", errors.New("write NAME=VALUE, or start a comment with #")
	}
	value, rest, err := cutValue(text[len(match[0]):])
	if strings.Contains(value, "\x00") {
		err = errors.New("the value has a NUL character, which a variable cannot hold")
	}
	return match[1] + "=" + value, rest, err
}

func cutValue(text string) (value, rest string, err error) {
	quoted := strings.TrimLeft(text, " \t")
	if quoted == "" || quoted[0] != '"' && quoted[0] != '\'' {
		value, rest, _ = strings.Cut(text, "\n")
		return strings.TrimSpace(comment.Split(value, 2)[0]), rest, nil
	}
	quote, end := quoted[0], 1
	for ; end < len(quoted) && quoted[end] != quote; end++ {
		if quote == '"' && quoted[end] == '\\' {
			end++
		}
	}
	if end >= len(quoted) {
		return "", "", fmt.Errorf("the value has no closing %c", quote)
	}
	tail, rest, _ := strings.Cut(quoted[end+1:], "\n")
	if tail = strings.TrimSpace(tail); tail != "" && tail[0] != '#' {
		return "", "", fmt.Errorf("text follows the closing %c: put the whole value in the other kind of quotes", quote)
	}
	if value = quoted[1:end]; quote == '"' {
		value = escapes.Replace(value)
	}
	return value, rest, nil
}
