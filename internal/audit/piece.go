package audit

import (
	"bufio"
	"io"
	"sync"
)

// A piece is the finished lines of a segment that start from start to before end.
type piece struct {
	segment    openSegment
	start, end int64
	limit      int64 // no line of it goes on past this
}

// each calls visit with each line, as readLines gives it, and its place.
func (p piece) each(visit func(raw []byte, from, to int64)) error {
	base := max(p.start-1, 0) // what comes before the first newline from here is another piece's
	section := io.NewSectionReader(p.segment, base, p.limit-base)
	r := borrowReader(section)
	defer returnReader(r)
	from := base
	for raw, err := range readLines(r) {
		if err != nil || from >= p.end || torn(raw) {
			return err
		}
		read, _ := section.Seek(0, io.SeekCurrent)
		to := base + read - int64(r.Buffered())
		if from >= p.start {
			visit(raw, from, to)
		}
		from = to
	}
	return nil
}

// readers are of the size that readLines uses as it is.
var readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, maxLine) }}

func borrowReader(source io.Reader) *bufio.Reader {
	r := readers.Get().(*bufio.Reader)
	r.Reset(source)
	return r
}

func returnReader(r *bufio.Reader) {
	r.Reset(nil)
	readers.Put(r)
}
