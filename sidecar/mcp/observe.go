package mcp

import "irca/internal/hop"

// Observe has each message of resp given to emit, as a Splitter would, while its body is read. No byte of it changes.
func Observe(resp *hop.Response, limit int, emit func(message []byte, whole bool)) {
	resp.Body, resp.Length = splitBody{resp.Body, NewSplitter(resp, limit, emit)}, -1 // so that it is read to its end
}
