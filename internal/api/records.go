package api

import (
	"net"
	"slices"
)

// For as long as a connection lasts, crypto/tls keeps a buffer of up to twice the largest record that came
// on it. With full records, those buffers would be a fifth of a gateway that many sidecars ship logs to.
const (
	smallRecord = 1400

	// maxSplit is the largest write that is split, at a system call for each record. Few sidecars send more at once.
	maxSplit = 64 << 10
)

type smallRecords struct{ net.Conn }

func inSmallRecords(conn net.Conn) net.Conn { return smallRecords{conn} }

func (c smallRecords) Write(p []byte) (written int, _ error) {
	if len(p) > maxSplit {
		return c.Conn.Write(p)
	}
	for record := range slices.Chunk(p, smallRecord) {
		n, err := c.Conn.Write(record)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}
