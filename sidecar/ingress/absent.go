package ingress

import (
	"bytes"
	"io"

	"irca/internal/hop"
	"irca/sidecar/mcp"
)

// maxPeek is more than any server's "not found" takes.
const maxPeek = 32 << 10

// saysAbsent reports whether an answer's first message says that a resource does
// not exist. The answer can still be read from its start.
func saysAbsent(resp *hop.Response) bool {
	var seen bytes.Buffer
	peeked := *resp
	peeked.Length = -1 // or room would be made for all of it
	peeked.Body = io.NopCloser(io.TeeReader(io.LimitReader(resp.Body, maxPeek), &seen))
	first, err := mcp.NewReader(&peeked).Next()
	resp.Body = readCloser{io.MultiReader(&seen, resp.Body), resp.Body}
	return err == nil && mcp.SaysNoSuchResource(first)
}
