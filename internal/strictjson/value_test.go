package strictjson

import (
	"encoding/json"
	"slices"
	"testing"
)

func TestNavigation(t *testing.T) {
	const text = ` { "a" : [ 1.50 , "]" , {"x":[]} , null , true ] , "\u0062":"line\n" , "":{ } } `
	v := mustParse(t, text)

	var names, elements []string
	for name := range v.Members() {
		names = append(names, name)
	}
	if want := []string{"a", "b", ""}; !slices.Equal(names, want) {
		t.Errorf("names = %q, want %q", names, want)
	}
	var kinds []Kind
	for element := range v.Get("a").Elements() {
		start, end := element.Span()
		elements, kinds = append(elements, text[start:end]), append(kinds, element.Kind())
	}
	if want := []string{`1.50`, `"]"`, `{"x":[]}`, `null`, `true`}; !slices.Equal(elements, want) {
		t.Errorf("elements = %q, want %q", elements, want)
	}
	if want := []Kind{Number, String, Object, Null, Bool}; !slices.Equal(kinds, want) {
		t.Errorf("kinds = %v, want %v", kinds, want)
	}
	if got := v.Get("b").Text(); got != "line\n" {
		t.Errorf(`Get("b").Text() = %q`, got)
	}
	if v.Get("A").Exists() || v.Get("x").Exists() || v.Get("line\n").Exists() || v.Get("a").Get("]").Exists() || v.Get("a").Text() != "" {
		t.Error("found what is not there")
	}
}

func TestIterationStopsEarly(t *testing.T) {
	for name, value := range mustParse(t, `{"a":[1,2],"b":3}`).Members() {
		for element := range value.Elements() {
			if name != "a" || string(element.Raw()) != "1" {
				t.Errorf("got %s, %s", name, element.Raw())
			}
			break
		}
		break
	}
}

func TestAbsent(t *testing.T) {
	var v Value
	start, end := v.Span()
	_, lookalike := v.Lookalike("a")
	if v.Exists() || v.Kind() != Absent || v.Raw() != nil || v.Get("a").Exists() || v.Text() != "" ||
		v.Any() != nil || v.AppendCanonical(nil) != nil || start != end || lookalike {
		t.Error("the zero Value is not empty")
	}
	for range v.Members() {
		t.Error("the zero Value has a member")
	}
	for range v.Elements() {
		t.Error("the zero Value has an element")
	}
}

func TestAppendingToRawLeavesTheTextAlone(t *testing.T) {
	v := mustParse(t, `{"a":1,"b":2}`)
	_ = append(v.Get("a").Raw(), '!')
	if got := string(v.Raw()); got != `{"a":1,"b":2}` {
		t.Errorf("the text became %s", got)
	}
}

func TestLookalikeAgreesWithEncodingJSON(t *testing.T) {
	for _, key := range []string{"task", "Task", "TASK", "taſk", "tas\u212A", "tasks", "tàsk", "t_ask", ""} {
		text := `{"other":"Task",` + string(Quote(key)) + `:1}`
		var decoded struct {
			Task int `json:"task"`
		}
		if err := json.Unmarshal([]byte(text), &decoded); err != nil {
			t.Fatal(err)
		}
		want := decoded.Task == 1 && key != "task"
		if got, found := mustParse(t, text).Lookalike("id", "task"); found != want || found && got != key {
			t.Errorf("%q: got %q, %t; want %t", key, got, found, want)
		}
	}
	if key, found := mustParse(t, `{"id":1,"ID":2}`).Lookalike("id", "ID"); found {
		t.Errorf("%q is one of the names", key)
	}
}
