package audit

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// Verify checks the log or mirror in dir, which may be in use. With a nil key it
// trusts the one that the log names. If there is damage, the error is the first
// *Damage and the summary lists them all.
func Verify(dir string, key ed25519.PublicKey) (Summary, error) {
	s, err := openSnapshot(dir)
	if err != nil {
		return Summary{}, err
	}
	defer s.close()
	c := newChecker(dir, identity{key: key}, s.head)
	forged := 0
	for _, f := range s.segments {
		c.readSegment(f.number, f)
		if sound, err := f.checkIndex(dir); err != nil { // now, while the system has the segment in memory
			c.err = cmp.Or(c.err, err)
		} else if !sound {
			forged = cmp.Or(forged, f.number)
		}
	}
	summary, err := c.finish()
	if err != nil || forged == 0 { // where lines were changed, it may be the index that is right
		return summary, err
	}
	summary.Damage = []*Damage{{File: indexPath(dir, forged), Line: 1, Problem: "the index was changed, and may hide records from searches: remove it"}}
	return summary, summary.Damage[0]
}

// A snapshot is a log as it was at one moment. Its open files outlast pruning.
type snapshot struct {
	head     []byte
	segments []openSegment
}

type openSegment struct {
	*io.SectionReader
	io.Closer
	number int
}

func openSegmentAt(dir string, number int) (openSegment, error) {
	f, err := os.Open(segmentPath(dir, number))
	if err != nil {
		return openSegment{}, err
	}
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return openSegment{}, errors.Join(err, f.Close())
	}
	return openSegment{io.NewSectionReader(f, 0, size), f, number}, nil
}

func openSnapshot(dir string) (*snapshot, error) {
	const attempts = 100
	for range attempts {
		s := new(snapshot)
		steady, err := s.open(dir)
		if steady && err == nil {
			return s, nil
		}
		s.close()
		if err != nil {
			return nil, fmt.Errorf("audit: %w", err)
		}
	}
	return nil, fmt.Errorf("audit: %s keeps changing or lists a segment that cannot be opened", dir)
}

// open reports whether the log was neither signed nor pruned meanwhile.
func (s *snapshot) open(dir string) (steady bool, err error) {
	if s.head, err = readHead(dir); err != nil {
		return false, err
	}
	numbers, err := segmentNumbers(dir)
	if err != nil {
		return false, err
	}
	if s.head == nil && numbers == nil {
		return false, fmt.Errorf("%s holds no audit log: %w", dir, fs.ErrNotExist)
	}
	for _, n := range numbers {
		f, err := openSegmentAt(dir, n)
		if errors.Is(err, fs.ErrNotExist) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		s.segments = append(s.segments, f)
	}
	again, err := readHead(dir)
	return bytes.Equal(again, s.head), err
}

func (s *snapshot) close() {
	for _, f := range s.segments {
		f.Close()
	}
}
