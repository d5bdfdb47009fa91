package mcp

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/wire"
)

func edited(body io.Reader, editor EventEditor) io.Reader {
	resp := &hop.Response{Header: hop.Header{{Name: "Content-Type", Value: EventStream}}, Body: io.NopCloser(body)}
	editor.Edit(resp)
	return resp.Body
}

func TestEventEditor(t *testing.T) {
	const drop, keep = `data: {"jsonrpc":"2.0","method":"notifications/drop"}`, `data: {"jsonrpc":"2.0","method":"notifications/keep"}`
	long := "data: " + strings.Repeat("id: x", maxHeldEvent)
	editor := EventEditor{ID: func(id string) string { return "<" + id + ">" }, Keep: func(f jsonrpc.Frame) bool { return f.Method != "notifications/drop" }}
	for in, want := range map[string]string{
		"\ufeffid: 1\ndata:\n\nid:2\n\nid\n\nid: \n\n":     "\ufeffid: <1>\ndata:\n\nid:<2>\n\nid\n\nid: \n\n",
		"event: message\n" + drop + "\n\n" + keep + "\n\n": "\n" + keep + "\n\n",
		": hello\n" + drop:                   ": hello\n",
		long + "\nid: 3\n\n" + drop + "\n\n": long + "\nid: <3>\n\n\n",
	} {
		for _, ending := range []string{"\n", "\r\n", "\r"} {
			text := strings.ReplaceAll(in, "\n", ending)
			for _, body := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
				if got, err := io.ReadAll(edited(body, editor)); err != nil || string(got) != strings.ReplaceAll(want, "\n", ending) {
					t.Errorf("%.80q became %.80q, %v", text, got, err)
				}
			}
		}
	}
	for _, whole := range []string{": alive\n", "data: 1\r\r", "data: 1\r\n\r\n"} {
		got := make([]byte, 64)
		if n, err := edited(io.MultiReader(strings.NewReader(whole), iotest.ErrReader(io.ErrNoProgress)), editor).Read(got); err != nil || string(got[:n]) != whole {
			t.Errorf("%q waited for more: got %q, %v", whole, got[:n], err)
		}
	}
}

func FuzzEventEditorKeepsBytes(f *testing.F) {
	f.Add("id: 1\r\ndata: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/a\"}\r\n\r\n: c\rid")
	f.Fuzz(func(t *testing.T, text string) {
		editor := EventEditor{ID: func(id string) string { return id }, Keep: func(jsonrpc.Frame) bool { return true }}
		if got, _ := io.ReadAll(edited(iotest.HalfReader(strings.NewReader(text)), editor)); string(got) != text {
			t.Errorf("%q became %q", text, got)
		}
	})
}

func TestEveryCoreMethodHasAClass(t *testing.T) {
	for _, method := range wire.CoreMethods() {
		if (&Message{Method: method}).Class() == Unknown {
			t.Errorf("%s has no class, and no policy can name it", method)
		}
	}
}
