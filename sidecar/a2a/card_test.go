package a2a

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"irca/internal/strictjson"
)

const hybridCard = `{"name":"Credit","description":"Decides on loans","version":"1","iconUrl":"http://HOST/icon","URL":"http://HOST",
	"url":"http://HOST:50051","preferredTransport":"GRPC","additionalInterfaces":[{"url":"http://HOST/old","transport":"JSONRPC"}],
	"supportedInterfaces":[{"url":"http://HOST:50051","protocolBinding":"GRPC","protocolVersion":"1.0"},
		{"url":"http://HOST/next","protocolBinding":"JSONRPC","protocolVersion":"2.0"},
		{"url":"http://HOST/rest/","protocolBinding":"HTTP+JSON","protocolVersion":"1.0","tenant":"t"}],
	"capabilities":{"streaming":true,"pushNotifications":true},"signatures":[{"signature":"HOST"}],
	"securitySchemes":{"key":{"name":"HOST"}},"security":[{"key":[]}],
	"skills":[{"id":"s","name":"Mortgage","description":"Assesses one.","tags":["house"],"examples":["Can I borrow?"],"securityRequirements":[{}]}]}`

func TestACardForACaller(t *testing.T) {
	got := must(ReadCard([]byte(hybridCard))).For("http://e/a2a/n", false)
	want := `{"name":"Credit","description":"Decides on loans","version":"1","capabilities":{"streaming":true,"pushNotifications":false},
		"skills":[{"id":"s","name":"Mortgage","description":"Assesses one.","tags":["house"],"examples":["Can I borrow?"]}],
		"url":"http://e/a2a/n","preferredTransport":"JSONRPC","protocolVersion":"0.3.0","additionalInterfaces":[{"url":"http://e/a2a/n","transport":"JSONRPC"}],
		"supportedInterfaces":[{"url":"http://e/a2a/n","protocolBinding":"HTTP+JSON","protocolVersion":"1.0","tenant":"t"},
			{"url":"http://e/a2a/n","protocolBinding":"JSONRPC","protocolVersion":"0.3"}]}`
	if !bytes.Equal(value(string(got)).AppendCanonical(nil), value(want).AppendCanonical(nil)) {
		t.Errorf("got %s", got)
	}
}

func TestReplicasHaveOneDefinition(t *testing.T) {
	definition := func(old, with string) string {
		return string(must(ReadCard([]byte(strings.ReplaceAll(hybridCard, old, with)))).Definition())
	}
	first := definition("HOST", "one")
	if first != definition("HOST", "two") || first == definition(`"id":"s"`, `"id":"other"`) {
		t.Errorf("the definition should follow what callers see, and nothing else: %s", first)
	}
	if got := value(first).Get("description").Text(); got != "Credit: Decides on loans\n- Mortgage: Assesses one. Tags: house Examples: Can I borrow?" {
		t.Errorf("described as %q", got)
	}
}

func TestOnlyTheCardsInterfacesAreServed(t *testing.T) {
	card := must(ReadCard([]byte(hybridCard)))
	for _, c := range [][3]string{
		{"GET /t/tasks/a" + v1, "", "/rest/t/tasks/a"},
		{"POST ", rpc("tasks/get", `{"id":"a"}`), "/old"},
		{"GET /tasks/a" + v1, "", ""},
		{"GET /other/tasks/a" + v1, "", ""},
		{"POST " + v1, rpc("GetTask", `{"id":"a"}`), ""},
	} {
		r := must(Parse(written(c[0], c[1]), base))
		if inner, err := card.Base(r); (err != nil) != (c[2] == "") || err == nil && r.To(inner).Path != c[2] {
			t.Errorf("%q goes to %q: %v", c[0], r.To(inner).Path, err)
		}
	}
	if r := must(card.Call(value(`{"message":"hi"}`), "m")); r.To("").Path != "/t/message:send" {
		t.Errorf("call_tool goes to %s", r.To("").Path)
	}
	for _, bad := range []string{`[]`, `{"url":"http://h"}`, `{"name":"a","url":"http://h","preferredTransport":"GRPC"}`} {
		if _, err := ReadCard([]byte(bad)); err == nil {
			t.Errorf("%s was read", bad)
		}
	}
}

func FuzzCard(f *testing.F) {
	f.Add([]byte(hybridCard))
	f.Fuzz(func(t *testing.T, body []byte) {
		card, err := ReadCard(body)
		if err != nil {
			return
		}
		definition, err := strictjson.Parse(card.Definition())
		if err != nil && !errors.Is(err, strictjson.ErrLimit) {
			t.Fatal(err)
		}
		if again, err := CardIn(definition); err == nil && !bytes.Equal(again.For(Nowhere, false), card.For(Nowhere, false)) {
			t.Fatalf("%s became %s", card.For(Nowhere, false), again.For(Nowhere, false))
		}
	})
}
