package det

import (
	"bytes"
	"testing"

	"irca/internal/strictjson"
)

func TestCanonicalCallIsThatOfTheWrittenCall(t *testing.T) {
	for _, members := range []string{``, `,"arguments":null`, `,"arguments":{"b":1.0,"a":"\u0061"}`, `,"requestState":"s","inputResponses":{"a":{}}`, `,"requestState":null`} {
		params, err := strictjson.Parse([]byte(`{"name":"a"` + members + `}`))
		if err != nil {
			t.Fatal(err)
		}
		got := CanonicalCall("a", params.Get("arguments"), params.Get("inputResponses"), params.Get("requestState"))
		if want := Canonical("tools/call", params); !bytes.Equal(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
