package clientconfig

import (
	"cmp"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// minSecret is the length below which a value is more likely a word of the message than a secret.
const minSecret = 6

var (
	secretFlag = regexp.MustCompile(`(?i)^-[\w-]*(key|token|secret|pass|auth|header|credential)`)
	// generated finds what looks like a key, and password the one in a URL.
	generated = regexp.MustCompile(`[\w+=-]{20,}`)
	password  = regexp.MustCompile(`://[^/@:\s]*:([^@\s]+)@`)
)

// Redactor returns what hides the entry's secrets in a server's own words. It takes for secret
// the values of variables and headers, and what looks like a credential in arguments and the URL.
func (s Server) Redactor() *strings.Replacer {
	values := slices.Clone(s.Expanded)
	for _, pair := range s.Env {
		_, value, _ := strings.Cut(pair, "=")
		values = append(values, value)
	}
	for _, field := range s.Header {
		values = append(values, field.Value)
	}
	for i, arg := range s.Command {
		if _, value, ok := strings.Cut(arg, "="); ok && (secretFlag.MatchString(arg) || arg[0] != '-') {
			values = append(values, value)
		} else if i > 0 && secretFlag.MatchString(s.Command[i-1]) {
			values = append(values, arg)
		}
	}
	for _, text := range slices.Concat(values, s.Command, []string{s.URL}) {
		values = append(values, credentialsIn(text)...)
	}
	values = slices.DeleteFunc(values, func(value string) bool { return len(value) < minSecret || isPath(value) })
	slices.SortFunc(values, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, value := range values {
		quoted := strconv.Quote(value)
		pairs = append(pairs, value, "[hidden]", quoted[1:len(quoted)-1], "[hidden]")
	}
	return strings.NewReplacer(pairs...)
}

func credentialsIn(text string) (found []string) {
	if lines := strings.Split(text, "\n"); len(lines) > 1 { // a log has them one by one
		found = lines
	}
	for _, scheme := range []string{"Bearer ", "Basic "} {
		_, token, _ := strings.Cut(text, scheme)
		found = append(found, token)
	}
	if match := password.FindStringSubmatch(text); match != nil {
		found = append(found, match[1])
	}
	if u, err := url.Parse(text); err == nil && u.Host != "" {
		found = append(found, u.RawQuery)
		for _, values := range u.Query() {
			found = append(found, values...)
		}
	}
	for _, word := range generated.FindAllString(text, -1) {
		if strings.ContainsAny(word, "0123456789") && !isPath(text) {
			found = append(found, word)
		}
	}
	return found
}

func isPath(text string) bool {
	_, err := os.Stat(text)
	return err == nil && strings.HasPrefix(text, "/")
}
