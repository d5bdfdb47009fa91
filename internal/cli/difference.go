package cli

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"irca/internal/strictjson"
)

// printDifference prints the members in which two JSON objects differ, under those that hold them.
func printDifference(w io.Writer, before, after strictjson.Value, indent string) {
	was, is := maps.Collect(before.Members()), maps.Collect(after.Members())
	names := slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(is))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		old, changed, label := was[name], is[name], string(strictjson.Quote(name))+": "
		switch {
		case old.Exists() && changed.Exists() && bytes.Equal(old.AppendCanonical(nil), changed.AppendCanonical(nil)):
		case old.Kind() == strictjson.Object && changed.Kind() == strictjson.Object:
			fmt.Fprintf(w, "    %s%s{\n", indent, reveal(label))
			printDifference(w, old, changed, indent+"  ")
			fmt.Fprintf(w, "    %s}\n", indent)
		default:
			printValue(w, "  - "+indent, label, old)
			printValue(w, "  + "+indent, label, changed)
		}
	}
}

// printValue prints all of a JSON value, with its numbers as written and every character visible.
func printValue(w io.Writer, margin, label string, value strictjson.Value) {
	if !value.Exists() {
		return
	}
	text := jsontext.Value(bytes.Clone(value.Raw()))
	must(text.Format(jsontext.WithIndent("  "))) // it has been parsed
	for line := range strings.SplitSeq(label+string(text), "\n") {
		fmt.Fprintln(w, margin+reveal(line))
	}
}
