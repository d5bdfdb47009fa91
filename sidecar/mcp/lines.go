package mcp

import (
	"bufio"
	"bytes"
)

// ReadLine returns the next line of a stdio stream, trimmed. If a line runs on
// past limit, it returns the start, and the next call goes on with the rest.
// Unlike bufio.Scanner, it is linear in the line's length and keeps no large buffer.
func ReadLine(r *bufio.Reader, limit int) (line []byte, whole bool, err error) {
	piece, more, err := r.ReadLine()
	if more && len(piece) <= limit {
		pieces := &pile{limit: limit + r.Size()}
		for pieces.add(piece); more && len(pieces.text) <= limit; pieces.add(piece) {
			piece, more, err = r.ReadLine()
		}
		line = pieces.take()
	} else {
		line = bytes.Clone(piece)
	}
	return bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))), !more, err
}
