package mcp

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// maxOnHeap is the size past which a message of unknown length is gathered outside the heap.
const maxOnHeap = 2 << 20

// A pile gathers the pieces of a message, and never takes much more memory than
// the message itself. A slice that grows would hold it twice at each step, and
// leave the earlier steps as garbage; mapped pages go back as they are copied.
type pile struct {
	limit   int // on its size, for which the user answers
	text    []byte
	mapping []byte // of which text is the start, or nil
	unmap   runtime.Cleanup
}

func (p *pile) add(piece []byte) {
	if len(piece) > cap(p.text)-len(p.text) {
		p.grow(len(p.text) + len(piece))
	}
	p.text = append(p.text, piece...)
	runtime.KeepAlive(p)
}

func (p *pile) grow(size int) {
	if size > maxOnHeap {
		if mapping, err := unix.Mmap(-1, 0, p.limit, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE); err == nil {
			p.text, p.mapping = append(mapping[:0], p.text...), mapping
			p.unmap = runtime.AddCleanup(p, func(mapping []byte) { _ = unix.Munmap(mapping) }, mapping) // in case it is abandoned
			return
		}
	}
	p.text = append(make([]byte, 0, len(p.text)+size), p.text...)
}

// take returns the message, on the heap, and leaves the pile empty.
func (p *pile) take() []byte {
	text := p.text
	if p.mapping != nil {
		text = make([]byte, len(p.text))
		for at := 0; at < len(text); at += maxOnHeap {
			step := p.text[at:min(at+maxOnHeap, len(text))]
			copy(text[at:], step)
			_ = unix.Madvise(step, unix.MADV_DONTNEED) // only sooner than Munmap would
		}
	}
	p.drop()
	return text
}

func (p *pile) drop() {
	if p.mapping != nil {
		p.unmap.Stop()
		_ = unix.Munmap(p.mapping) // which fails only for what is no mapping
	}
	*p = pile{limit: p.limit}
}
