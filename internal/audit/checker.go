package audit

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/go-json-experiment/json"
)

// maxDamage is the most findings that a Summary lists.
const maxDamage = 100

// Damage is a place where a log is not as it was written.
type Damage struct {
	File    string `json:"file"`
	Line    int    `json:"line"` // in File, from 1
	Seq     uint64 `json:"seq"`  // the sequence number that belongs there; 0 if not known
	Problem string `json:"problem"`

	ExportLine int `json:"export_line,omitzero"` // where it showed, if File is inside an export
}

func (d *Damage) Error() string {
	if d.Seq == 0 {
		return fmt.Sprintf("%s:%d: %s", d.File, d.Line, d.Problem)
	}
	return fmt.Sprintf("%s:%d: seq %d: %s", d.File, d.Line, d.Seq, d.Problem)
}

// A Summary describes a log that was checked.
type Summary struct {
	Name    string            `json:"name"`
	Key     ed25519.PublicKey `json:"key"`
	First   uint64            `json:"first"`   // the lines before it were pruned
	Last    uint64            `json:"last"`    // of the last line
	Signed  uint64            `json:"signed"`  // of the last checkpoint; the lines after it are chained only
	Records uint64            `json:"records"` // lines other than checkpoints

	// Mirror says that this is a copy, whose First rests on the copier's
	// unsigned word. On a log that should be an original, it is a sign of tampering.
	Mirror bool `json:"mirror,omitzero"`

	// Excerpt says that an export left out segments at either end, on its own unsigned word.
	Excerpt bool `json:"excerpt,omitzero"`

	// Damage lists the findings in order, so that a known one hides no other.
	Damage []*Damage `json:"damage,omitzero"`
}

// A checker checks a log line by line. After a finding it takes up the chain
// again from the next line.
type checker struct {
	Summary
	id  identity
	dir string
	err error // ends the check

	exportLine int // the line being read, if the log is inside an export

	// opening says that the log's end is read to go on writing it. Where the
	// lines start and what an earlier Open found are then no findings.
	opening bool

	head     head
	headErr  error
	headSeen bool

	number   int  // of the current segment
	line     int  // lines read from it
	tornTail bool // its last line is unfinished
	tip      link // what the last line claimed
	best     link // the furthest line that was in order
	quiet    bool // the last line was reported, so the next may not fit through no fault of its own
}

func newChecker(dir string, id identity, headFile []byte) *checker {
	c := &checker{dir: dir, id: id}
	c.head, c.headErr = parseHead(headFile)
	if errors.Is(c.headErr, errNewer) {
		c.err = fmt.Errorf("audit: %s: %w", dir, errNewer)
	}
	c.Mirror = c.head.oldest > 0
	return c
}

// report notes damage at the line after those read so far.
func (c *checker) report(seq uint64, format string, args ...any) {
	c.reportAt(segmentName(c.number), c.line+1, seq, fmt.Sprintf(format, args...))
}

func (c *checker) reportAt(name string, line int, seq uint64, problem string) {
	if len(c.Damage) < maxDamage {
		c.Damage = append(c.Damage, &Damage{filepath.Join(c.dir, name), line, seq, problem, c.exportLine})
	}
}

func (c *checker) readSegment(number int, r io.Reader) {
	c.startSegment(number)
	for x, err := range examine(r) {
		if err != nil {
			c.err = err
			return
		}
		c.add(x)
	}
}

func (c *checker) startSegment(number int) {
	if c.tornTail {
		c.report(c.tip.seq+1, "the line was cut or changed")
	}
	previous := c.number
	c.number, c.line, c.tornTail, c.quiet = number, 0, false, false
	if previous == 0 && c.Excerpt {
		return
	} else if previous == 0 {
		previous = c.head.oldest - 1
	}
	// Numbers are what shows the loss of one side of a mirror's fork.
	if c.Mirror && number > previous+1 {
		c.reportAt(segmentName(previous+1), 1, c.tip.seq+1, "the segment is missing")
		c.quiet = true
	}
}

func (c *checker) add(l *examined) {
	if torn(l.text) {
		c.tornTail = true
		return
	}
	want := c.tip.seq + 1
	problem := errChanged
	if l.parsed {
		if c.First == 0 {
			want = c.expectedStart(l.line)
			c.First, c.tip = l.seq, link{seq: want - 1}
		}
		problem = c.check(l, want)
		c.tip, c.Last = l.link, l.seq
		c.headSeen = c.headSeen || l.link == c.head.link
	}
	switch {
	case errors.Is(problem, errNewer):
		c.err = fmt.Errorf("audit: %s: %w", c.dir, errNewer)
	case problem != nil && !c.quiet:
		c.report(want, "%v", problem)
	case problem == nil && l.is(Damaged) && !c.opening:
		var r Record
		_ = json.Unmarshal(l.raw, &r) // the finding stands without its detail
		c.report(l.seq, "the log was found damaged when it was opened: %q", r.Detail)
	}
	if problem == nil && l.seq > c.best.seq {
		c.best = l.link
	}
	c.quiet = problem != nil
	c.line++
}

// expectedStart returns the sequence number that the log's first line, l, should have.
func (c *checker) expectedStart(l line) uint64 {
	switch {
	case c.Mirror && c.number == 1:
		return 1
	case c.Mirror || c.Excerpt || c.opening || c.headErr != nil:
		return l.seq
	}
	return min(l.seq, c.head.first) // a crash can leave segments that were about to be pruned
}

func (c *checker) check(l *examined, want uint64) error {
	if cp := l.checkpoint; cp != nil {
		if l.checkpointErr != nil {
			return l.checkpointErr
		}
		if err := c.id.check(cp.identity); err != nil {
			return err
		}
		c.Signed = l.seq
		if c.tip.hash == (digest{}) && l.seq == want {
			return nil // the start
		}
		if l.seq == want && cp.prev != c.tip {
			return errors.New("the checkpoint signs other lines than those before it: they were rewritten, or the log was rolled back or replaced")
		}
	} else {
		c.Records++
	}
	switch {
	case l.seq > want:
		return fmt.Errorf("found seq %d: the lines between were removed, moved or never received", l.seq)
	case l.seq < want:
		return fmt.Errorf("found seq %d: lines were moved, or the log was rolled back or replaced", l.seq)
	case c.line == 0 && !l.is(checkpointEvent):
		return errors.New("the segment does not start with a checkpoint")
	case !l.chained && !l.follows(c.tip):
		return errChanged
	}
	return nil
}

// finish holds the lines against the head file. Its error is the first finding, if any.
func (c *checker) finish() (Summary, error) {
	if c.headErr == nil {
		c.headErr = c.id.check(c.head.identity)
	}
	switch {
	case c.headErr != nil:
		c.reportAt(headName, 1, 0, c.headErr.Error())
	case c.headSeen:
	case c.number == 0:
		c.reportAt(headName, 1, c.head.first, "every segment is missing")
	case c.tip.seq < c.head.seq:
		c.report(c.tip.seq+1, "the tail was cut: the log reached seq %d", c.head.seq)
	default:
		c.reportAt(headName, 1, c.head.seq, "this checkpoint is not in the log")
	}
	c.Name, c.Key = c.id.name, c.id.key
	if c.err == nil && len(c.Damage) > 0 {
		return c.Summary, c.Damage[0]
	}
	return c.Summary, c.err
}
