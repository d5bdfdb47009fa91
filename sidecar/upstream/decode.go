package upstream

import (
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"strings"

	"irca/internal/hop"
)

// decode undoes a compression that nobody asked for, so that the mesh can read the answer.
func decode(resp *hop.Response) error {
	var open func(io.Reader) (io.Reader, error)
	switch coding := strings.ToLower(resp.Header.Get("Content-Encoding")); coding {
	case "", "identity":
		return nil
	case "gzip", "x-gzip":
		open = func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }
	case "deflate":
		open = func(r io.Reader) (io.Reader, error) { return zlib.NewReader(r) }
	default:
		return fmt.Errorf("the server compresses its answers with %.20q, unasked: have it use gzip, or nothing", coding)
	}
	if resp.Header.Delete("Content-Encoding"); resp.Length != 0 {
		resp.Length, resp.Body = -1, &decodedBody{ReadCloser: resp.Body, open: open}
	}
	return nil
}

// A decodedBody opens its decoder at the first Read, since opening waits for the server.
type decodedBody struct {
	io.ReadCloser
	open    func(io.Reader) (io.Reader, error)
	decoder io.Reader
	err     error
}

func (b *decodedBody) Read(p []byte) (int, error) {
	if b.decoder == nil && b.err == nil {
		b.decoder, b.err = b.open(b.ReadCloser)
	}
	if b.err != nil {
		return 0, b.err
	}
	return b.decoder.Read(p)
}
