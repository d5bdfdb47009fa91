package audit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	headName   = "head.json"
	mirrorNote = `{"mirror":true,"oldest_segment":%d}` + "\n"
)

// A head is the content of the head file, which says where a log starts and
// how far it reaches at least.
type head struct {
	checkpoint
	raw    []byte // the checkpoint's line
	oldest int    // in a mirror, the oldest segment that was not pruned; else 0
}

// readHead returns nothing if dir has no head file.
func readHead(dir string) ([]byte, error) {
	f, err := os.Open(filepath.Join(dir, headName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, maxLine/8))
}

func parseHead(data []byte) (head, error) {
	if len(data) == 0 {
		return head{}, errors.New("the file is missing or empty, so the log may have been cut")
	}
	n := bytes.IndexByte(data, '\n') + 1
	l, _ := parseLine(data[:n])
	c, err := parseCheckpoint(l)
	if err != nil {
		return head{}, err
	}
	h := head{checkpoint: c, raw: l.raw}
	_, _ = fmt.Sscanf(string(data[n:]), mirrorNote, &h.oldest) // the comparison below decides
	if !bytes.Equal(h.bytes(), data) {
		return head{}, errChanged
	}
	return h, nil
}

func (h *head) bytes() []byte {
	if h.oldest <= 0 {
		return h.raw
	}
	return fmt.Appendf(bytes.Clone(h.raw), mirrorNote, h.oldest)
}
