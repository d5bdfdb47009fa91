package api

import (
	"bytes"
	"math/rand/v2"
	"net"
	"slices"
	"testing"
)

type recorder struct {
	net.Conn
	records [][]byte
}

func (r *recorder) Write(p []byte) (int, error) {
	r.records = append(r.records, p)
	return len(p), nil
}

func TestOnlySmallWritesAreSplit(t *testing.T) {
	for size, want := range map[int]int{1: 1, smallRecord: 1, smallRecord + 1: 2, maxSplit: maxSplit/smallRecord + 1, maxSplit + 1: 1} {
		sent, conn := make([]byte, size), new(recorder)
		_, _ = rand.NewChaCha8([32]byte{}).Read(sent) // it never fails
		n, err := inSmallRecords(conn).Write(sent)
		if n != size || err != nil || len(conn.records) != want || !bytes.Equal(slices.Concat(conn.records...), sent) {
			t.Errorf("of %d bytes, %d were written in %d records: %v", size, n, len(conn.records), err)
		}
	}
}
