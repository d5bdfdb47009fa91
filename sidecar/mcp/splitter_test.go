package mcp

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"irca/internal/hop"
)

// split feeds body in pieces of the sizes that next gives. A message that was cut ends in "…".
func split(contentType, body string, limit int, next func() int) (messages []string) {
	s := NewSplitter(hop.Reply(200, contentType, nil), limit, func(message []byte, whole bool) {
		if !whole {
			message = append(message, "…"...)
		}
		messages = append(messages, string(message))
	})
	for len(body) > 0 {
		n := min(next(), len(body))
		s.Feed([]byte(body[:n]))
		body = body[n:]
	}
	s.End()
	return messages
}

var streams = []struct {
	contentType, body string
	want              []string
}{
	{EventStream, "event: message\ndata: a\n\ndata:b\n\n", []string{"a", "b"}},
	{EventStream, "data: a\r\n\r\ndata: b\r\rdata: c\n\r\n", []string{"a", "b", "c"}},
	{EventStream, "data: a\nid: 1\n: comment\ndata:  b\n\n", []string{"a\n b"}},
	{EventStream, "id: 0\ndata: \n\n: ping\n\ndatabase: x\n\n data: x\n\n", nil},
	{EventStream, "data: a\n\ndata: unfinished\n", []string{"a"}},
	{EventStream, "data: 12345678\n\ndata: 123456789\n\ndata: a\n\n", []string{"12345678", "12345678…", "a"}},
	{EventStream, "\ufeffdata: a\n\n\ufeffdata: b\n\n", []string{"a"}},
	{"Text/Event-Stream; charset=utf-8", "data: a\n\n", []string{"a"}},
	{JSON, "{\n\n}", []string{"{\n\n}"}},
	{JSON, "123456789", []string{"12345678…"}},
	{JSON, "", nil},
}

func TestSplitter(t *testing.T) {
	for _, c := range streams {
		for size := 1; size <= len(c.body)+1; size++ {
			if got := split(c.contentType, c.body, 8, func() int { return size }); !slices.Equal(got, c.want) {
				t.Errorf("%q in pieces of %d: got %q, want %q", c.body, size, got, c.want)
			}
		}
	}
}

func FuzzAnySplitGivesTheSameMessages(f *testing.F) {
	for i, c := range streams {
		f.Add(c.body, uint8(8), uint64(i))
	}
	f.Fuzz(func(t *testing.T, body string, limit uint8, seed uint64) {
		random := rand.New(rand.NewPCG(seed, 0))
		want := split(EventStream, body, int(limit), func() int { return len(body) })
		if got := split(EventStream, body, int(limit), func() int { return random.IntN(5) }); !slices.Equal(got, want) {
			t.Fatalf("got %q, and %q from one piece", got, want)
		}
	})
}

func TestReaderGivesWhatCameBeforeAFailure(t *testing.T) {
	resp := hop.Reply(200, EventStream, nil)
	resp.Body = io.NopCloser(io.MultiReader(
		strings.NewReader("data: banner\n\ndata: {\"id\":1,\"result\":{}}\n\ndata: {\"id\":2,"), iotest.ErrReader(io.ErrUnexpectedEOF)))
	r := NewReader(resp)
	if frame, err := r.Next(); err != nil || string(frame.At(frame.ID)) != "1" {
		t.Errorf("got %s, %v", frame.Text, err)
	}
	if _, err := r.Next(); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
}

func TestReadLine(t *testing.T) {
	r := bufio.NewReaderSize(strings.NewReader("\ufeff a \r\n\n"+strings.Repeat("b", 20)+"\n"+strings.Repeat("c", 40)+"\nlast"), 16)
	var got []string
	for line, whole, err := ReadLine(r, 20); err == nil; line, whole, err = ReadLine(r, 20) {
		got = append(got, fmt.Sprintf("%.1s %d %t", line, len(line), whole))
	}
	if want := []string{"a 1 true", " 0 true", "b 20 true", "c 32 false", "c 8 true", "l 4 true"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
