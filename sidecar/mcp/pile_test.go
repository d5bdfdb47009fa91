package mcp

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"testing"
)

func TestAPileReturnsWhatItWasGiven(t *testing.T) {
	r := rand.NewChaCha8([32]byte{})
	p := &pile{limit: 2*maxOnHeap + 1}
	for _, size := range []int{0, 1, maxOnHeap, p.limit, 1000, maxOnHeap + 1} {
		want := make([]byte, size)
		_, _ = r.Read(want)
		for rest := want; len(rest) > 0; {
			n := min(len(rest), 1+int(r.Uint64()%(200<<10)))
			p.add(rest[:n])
			rest = rest[n:]
		}
		if size == p.limit && p.mapping == nil {
			t.Error("a large message is gathered on the heap")
		}
		got := p.take()
		if runtime.GC(); !bytes.Equal(got, want) {
			t.Errorf("%d bytes came back as %d others", size, len(got))
		}
	}
}
