package audit

import (
	"bytes"
	"io"
	"iter"
	"sync"

	"irca/internal/ahead"
)

const chunkBytes = 256 << 10

// An examined line has had the costly part of its check, for which the line before it is enough.
type examined struct {
	line
	text    []byte
	parsed  bool
	chained bool // it is known to follow the line before

	checkpoint    *checkpoint // if it is one
	checkpointErr error
}

// A chunk is lines that are examined together.
type chunk struct {
	text  []byte
	lines []examined
	err   error // that ended the reading
}

var chunks = sync.Pool{New: func() any { return new(chunk) }}

// examine is readLines, with hashes and signatures checked on all cores.
func examine(r io.Reader) iter.Seq2[*examined, error] {
	return func(yield func(*examined, error) bool) {
		for c := range ahead.Map(readChunks(r), (*chunk).examine) {
			for i := range c.lines {
				if !yield(&c.lines[i], nil) {
					return
				}
			}
			if c.err != nil {
				yield(nil, c.err)
				return
			}
			c.text, c.lines = c.text[:0], c.lines[:0]
			chunks.Put(c)
		}
	}
}

func readChunks(source io.Reader) iter.Seq[*chunk] {
	return func(yield func(*chunk) bool) {
		r, c, lines := borrowReader(source), chunks.Get().(*chunk), 0
		defer returnReader(r)
		for raw, err := range readLines(r) {
			c.text, c.err, lines = append(c.text, raw...), err, lines+1
			if len(c.text) >= chunkBytes || lines == maxUnsigned { // short lines would cost many times their size
				if !yield(c) {
					return
				}
				c, lines = chunks.Get().(*chunk), 0
			}
		}
		yield(c)
	}
}

func (c *chunk) examine() *chunk {
	var before examined
	for raw := range bytes.Lines(c.text) {
		x := examined{text: raw}
		x.line, x.parsed = parseLine(raw)
		x.chained = x.parsed && before.parsed && x.follows(before.link)
		if x.is(checkpointEvent) {
			cp, err := parseCheckpoint(x.line)
			x.checkpoint, x.checkpointErr = &cp, err
		}
		c.lines, before = append(c.lines, x), x
	}
	return c
}
