package jsonrpc

import (
	"bytes"
	"fmt"
	"testing"

	"irca/internal/strictjson"
)

// FuzzScan checks the lenient reader against the strict one, and that splicing
// changes the id and nothing else.
func FuzzScan(f *testing.F) {
	for _, seed := range []string{
		`{"jsonrpc":"2.0","id":"a","result":{"isError":true}}`, "banner", `{"id":1,"result":[`,
		`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":7}}`,
		"{\"error\" :\r\n{\"code\":1, \"id\":2},\n\"\\u0069d\": 3 }",
		`{"id":1,"result":{"_meta":{"` + SubscriptionKey + `":1}}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		frame, ok := Scan(text)
		line := AppendLine(nil, text, Edit{frame.ID, []byte(`"id"`)})
		if bytes.ContainsAny(line, "\r\n") {
			t.Fatal("a line break would split the event")
		}
		before, err := strictjson.Parse(text)
		if err != nil {
			return
		}
		id := before.Get("id")
		if !bytes.Equal(frame.At(frame.ID), id.Raw()) || !ok && id.Exists() && before.Get("result").Exists() {
			t.Fatalf("id %s, ok %t; want %s", frame.At(frame.ID), ok, id.Raw())
		}
		after, err := strictjson.Parse(line)
		if err != nil {
			t.Fatal(err)
		}
		for name, v := range before.Members() {
			want := Key(v.Raw())
			if name == "id" {
				want = `"id"`
			}
			if got := Key(after.Get(name).Raw()); got != want {
				t.Fatalf("%s became %s, want %s", name, got, want)
			}
		}
	})
}

func TestBuiltMessagesScan(t *testing.T) {
	frame, ok := Scan(Error([]byte("7"), CodeNoMethod, "say \"no\"\n", nil))
	if want := `{"code":-32601,"message":"say \"no\"\n"}`; !ok || !frame.Failed() || string(frame.At(frame.Body)) != want {
		t.Errorf("got %s, want the error %s", frame.Text, want)
	}
	frame, ok = Scan(Result([]byte(`"a"`), Object{}.With("absent", nil).With("list", Array()).JSON()))
	if !ok || frame.Failed() || string(frame.At(frame.Body)) != `{"list":[]}` {
		t.Errorf("got %s", frame.Text)
	}
}

func TestScanPage(t *testing.T) {
	for result, want := range map[string]string{
		`{"tools":[ {"a":1,"a":2} , 3],"nextCursor":"","_meta":{}}`: `[{"a":1,"a":2} 3] "" {}`,
		`{"\u0074ools":[],"nextCursor":null,"other":[1]}`:           `[]  `,
		`{"tools":null}`: `[]  `,
		`{}`:             `[]  `,
		`{"tools":{}}`:   ``,
		`{"tools":[1,]}`: ``,
		`{"tools":[1]`:   ``,
		`{"tools":[],1}`: ``,
		`[]`:             ``,
		``:               ``,
	} {
		got := ""
		if entries, cursor, meta, err := ScanPage([]byte(result), "tools"); err == nil {
			got = fmt.Sprintf("%s %s %s", entries, cursor, meta)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", result, got, want)
		}
	}
}
