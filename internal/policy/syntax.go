package policy

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	hashAdvice   = `an unquoted # begins a YAML comment, so drop the # or quote the name, as in "#finance"`
	noBreakSpace = "\u00a0"
)

var (
	errorPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

	// hashedName finds a #name where a value should begin.
	hashedName = regexp.MustCompile(`([\[,]\s*|[:-]\s+)#[^\s#]`)
	// commentInFlow finds a #name that hides the end of a list or mapping.
	commentInFlow = regexp.MustCompile(`^\s*[^\s#].*[\[{]([^\]}]*[\s,])?#[^\s#].*[\]}]`)
	// bareTag finds a lone !, and any anchor before it.
	bareTag = regexp.MustCompile(`(&\S+\s+)?!\s`)
	// bareStar finds a glob that YAML takes for an alias.
	bareStar = regexp.MustCompile(`(^|[\s\[{,])\*`)
)

// newReader returns a reader for a file, and its root unless that is already a problem.
func newReader(data []byte, what, firstLine string) (*reader, *field) {
	r := &reader{expressions: map[string]*mentions{}}
	if len(data) > maxFileSize {
		r.addf(0, codeLimit, "the %s is larger than %d MiB; use a glob for what many nodes share", what, maxFileSize>>20)
		return r, nil
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	if err != nil {
		r.addf(0, codeSyntax, "%v; save the file as UTF-8 text", err)
		return r, nil
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	r.lines = strings.SplitAfter(text, "\n")
	switch roots, err := documents(text); {
	case err != nil:
		r.syntaxError(err)
	case len(roots) == 0:
		r.addf(1, codeMissing, "the %s is empty; begin with a line such as %s", what, firstLine)
	case len(roots) > 1:
		r.addf(roots[1].Line, codeSyntax, `a second YAML document begins here; remove the "---" and keep everything in one`)
	default:
		return r, &field{what, roots[0].Line, roots[0]}
	}
	return r, nil
}

// documents parses text and returns the root of each document that has content.
func documents(text string) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		if root := doc.Content[0]; !isNull(root) {
			roots = append(roots, root)
		}
	}
}

// syntaxError reports failure, the error from documents, at the line that causes it.
func (r *reader) syntaxError(failure error) {
	// The library names no line, or the one before the enclosing block, which
	// can be thousands away. The shortest start of the file that fails in the
	// same way ends at the mistake.
	line := 1 + sort.Search(len(r.lines)-1, func(i int) bool {
		_, err := documents(strings.Join(r.lines[:i+1], ""))
		return err != nil && err.Error() == failure.Error()
	})
	cause, text := errorPrefix.ReplaceAllString(failure.Error(), ""), r.line(line)
	// A list that lost its end swallows the lines after it, and fails there.
	if strings.Contains(cause, "expected ','") || strings.Contains(cause, "expected node content") {
		if i := slices.IndexFunc(r.lines[:line], commentInFlow.MatchString); i >= 0 {
			r.addf(i+1, codeSyntax, "invalid YAML: the closing bracket is lost; %s", hashAdvice)
			return
		}
	}
	switch {
	case strings.Contains(cause, "UTF-8") || strings.Contains(cause, "control characters"):
		cause += "; save the file as UTF-8 text"
	case strings.HasPrefix(strings.TrimLeft(text, " "), "\t"):
		cause = "a tab cannot indent a line; use spaces"
	case strings.HasPrefix(text, "```"):
		cause = "this is a Markdown code fence; remove it"
	case strings.Contains(r.line(line-1)+text, noBreakSpace):
		cause = "a no-break space (U+00A0) is on this line or the one before; retype it as a plain space"
	case bareStar.MatchString(text):
		cause += `; an unquoted * begins a YAML alias, so quote a glob, as in "*-agent"`
	default:
		cause += "; check the indentation, brackets and quotes here"
	}
	r.addf(line, codeSyntax, "invalid YAML: %.300s", cause)
}
