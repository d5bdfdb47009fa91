package hop

import (
	"bytes"
	"errors"
	"io"
)

// ErrTooLarge is returned by ReadAll for a body past its limit.
var ErrTooLarge = errors.New("response body too large")

// ReadAll reads and closes a response's body, which may hold up to limit bytes.
func ReadAll(resp *Response, limit int) ([]byte, error) {
	defer resp.Body.Close()
	if resp.Length > int64(limit) {
		return nil, ErrTooLarge
	}
	body := bytes.NewBuffer(make([]byte, 0, max(resp.Length, 0)+bytes.MinRead))
	if _, err := body.ReadFrom(io.LimitReader(resp.Body, int64(limit)+1)); err != nil {
		return nil, err
	}
	if body.Len() > limit {
		return nil, ErrTooLarge
	}
	return body.Bytes(), nil
}
