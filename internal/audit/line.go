package audit

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"iter"
	"strconv"
	"time"
)

// maxLine is above the longest line that a record can give, with every byte escaped.
const maxLine = 48 << 10

const (
	seqPrefix   = `{"seq":`
	timePrefix  = `,"time":"`
	eventPrefix = `","event":`
	hashPrefix  = `,"hash":"`
	lineEnd     = "\"}\n"
)

// A digest is a SHA-256 hash in lower-case hexadecimal.
type digest [2 * sha256.Size]byte

// A link is a place in the chain.
type link struct {
	seq  uint64
	hash digest
}

// origin is the place before the first line.
func origin() link {
	return link{hash: digest(bytes.Repeat([]byte("0"), len(digest{})))}
}

// next returns the link of the line with the given body that comes after k.
func (k link) next(body []byte) link {
	h := sha256.New()
	h.Write(k.hash[:])
	h.Write(body)
	var sum [sha256.Size]byte
	hex.Encode(k.hash[:], h.Sum(sum[:0]))
	k.seq++
	return k
}

func appendStart(b []byte, seq uint64, t time.Time, event Event) []byte {
	b = strconv.AppendUint(append(b, seqPrefix...), seq, 10)
	b = t.UTC().AppendFormat(append(b, timePrefix...), time.RFC3339Nano)
	return appendField(b, eventPrefix, string(event))
}

func appendEnd(b []byte, k link) []byte {
	return append(append(append(b, hashPrefix...), k.hash[:]...), lineEnd...)
}

// endLine completes the line after k, whose body is b[start:], and returns its link.
func (k link) endLine(b []byte, start int) ([]byte, link) {
	next := k.next(b[start:])
	return appendEnd(b, next), next
}

// A line is the frame that records and checkpoints share. It claims its link;
// follows checks the claim.
type line struct {
	link
	raw   []byte // all of it, with the newline
	body  []byte // what is hashed
	stamp []byte // the time
	event []byte
}

func parseLine(raw []byte) (l line, ok bool) {
	n := len(raw) - len(hashPrefix) - len(l.hash) - len(lineEnd)
	if n < 0 || len(raw) > maxLine || !bytes.HasPrefix(raw[n:], []byte(hashPrefix)) || !bytes.HasSuffix(raw, []byte(lineEnd)) {
		return line{}, false
	}
	l.raw, l.body, l.hash = raw, raw[:n], digest(raw[n+len(hashPrefix):])
	rest, ok := bytes.CutPrefix(l.body, []byte(seqPrefix))
	digits, rest, _ := bytes.Cut(rest, []byte(timePrefix))
	l.stamp, rest, _ = bytes.Cut(rest, []byte(eventPrefix+`"`))
	var closed bool
	l.event, _, closed = bytes.Cut(rest, []byte(`"`))
	seq, err := strconv.ParseUint(string(digits), 10, 63)
	if !ok || !closed || err != nil || digits[0] == '0' {
		return line{}, false
	}
	l.seq = seq
	return l, true
}

func (l *line) follows(k link) bool { return k.next(l.body) == l.link }

func (l *line) is(e Event) bool { return string(l.event) == string(e) }

// time returns the zero time if the line has none that parses.
func (l *line) time() time.Time {
	t, _ := time.Parse(time.RFC3339, string(l.stamp))
	return t
}

// readLines yields each line of r with its newline, valid until the next. Only
// the last can lack a newline. A line longer than maxLine is shortened, to a
// length that parseLine still refuses.
func readLines(r io.Reader) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		br := bufio.NewReaderSize(r, maxLine)
		for {
			raw, err := br.ReadSlice('\n')
			if errors.Is(err, bufio.ErrBufferFull) {
				raw = bytes.Clone(raw)
				for errors.Is(err, bufio.ErrBufferFull) {
					_, err = br.ReadSlice('\n')
				}
				if err == nil {
					raw = append(raw, '\n')
				}
			}
			if err != nil && !errors.Is(err, io.EOF) {
				yield(nil, err)
				return
			}
			if len(raw) == 0 || !yield(raw, nil) || err != nil {
				return
			}
		}
	}
}

// torn reports whether raw is a line whose writing did not finish.
func torn(raw []byte) bool { return raw[len(raw)-1] != '\n' }
