package ingress

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"irca/internal/hop"
	"irca/sidecar/mcp"
)

const eventLimit = 20

// filtered drops the events that are too long or have an x, and returns the stream and the data that it let through.
func filtered(stream io.Reader) (out []byte, passed []string) {
	out, _ = io.ReadAll(newEventFilter(io.NopCloser(stream), eventLimit, func(data []byte) []byte {
		if len(data) > eventLimit || bytes.Contains(data, []byte("x")) {
			return nil
		}
		passed = append(passed, string(data))
		return data
	}))
	return out, passed
}

var eventStreams = map[string]string{
	"data: a\n\ndata: x\n\ndata:b\n\n":          "event: message\ndata: a\n\nevent: message\ndata: b\n\n",
	"\ufeffid: 1\r\ndata: a\rdata: b\r\n\r\n":   "id: 1\nevent: message\ndata: a\ndata: b\n\n",
	"id: 1\nretry: 5\ndata:\n\n":                "id: 1\nretry: 5\ndata: \n\n",
	": x\nother: x\n\nevent: ping\ndata: x\n\n": ":\n\n",
	"data: a":          "event: message\ndata: a\n\n",
	"data: a\ndata: x": "",
	"data: " + strings.Repeat("a", 21) + "\n\n":   "",
	"data: " + strings.Repeat("a", 20) + "\ndata": "",
	"data: " + strings.Repeat("a", 20) + "\n\n":   "event: message\ndata: " + strings.Repeat("a", 20) + "\n\n",
}

func TestEventFilter(t *testing.T) {
	for stream, want := range eventStreams {
		if got, _ := filtered(iotest.OneByteReader(strings.NewReader(stream))); string(got) != want {
			t.Errorf("%q: got %q, want %q", stream, got, want)
		}
	}
}

func FuzzAClientFindsOnlyWhatWasChecked(f *testing.F) {
	for stream := range eventStreams {
		f.Add(stream)
	}
	f.Fuzz(func(t *testing.T, stream string) {
		out, passed := filtered(strings.NewReader(stream))
		events := &hop.Response{Header: hop.Header{{Name: "Content-Type", Value: mcp.EventStream}}}
		mcp.NewSplitter(events, len(out), func(message []byte, _ bool) {
			if !slices.ContainsFunc(passed, func(data string) bool { return strings.TrimLeft(data, "\n") == string(message) }) {
				t.Errorf("%q got through, and %q were checked", message, passed)
			}
		}).Feed(out)
	})
}
