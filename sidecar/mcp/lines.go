package mcp

import (
	"bufio"
	"bytes"
)

// ReadLine returns the next line of a stdio stream, trimmed. If a line runs on
// past limit, it returns the start, and the next call goes on with the rest.
// Unlike bufio.Scanner, it is linear in the line's length and keeps no large buffer.
func ReadLine(r *bufio.Reader, limit int) (line []byte, whole bool, err error) {
	var pieces [][]byte
	for size := 0; ; {
		piece, more, err := r.ReadLine()
		if size += len(piece); !more || size > limit {
			line = bytes.Join(append(pieces, piece), nil)
			return bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))), !more, err
		}
		pieces = append(pieces, bytes.Clone(piece))
	}
}
