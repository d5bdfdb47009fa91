package audit

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

const markPrefix = `{"export":`

// A mark is a line of an export that is not a line of a log.
type mark struct {
	Kind    string `json:"export"`           // "start", "log", "segment" or "end"
	Format  int    `json:"format,omitzero"`  // start
	Dir     string `json:"dir,omitzero"`     // log: the directory's base name
	Head    string `json:"head,omitzero"`    // log: its head file
	Excerpt bool   `json:"excerpt,omitzero"` // log: segments at its ends were left out
	Segment int    `json:"segment,omitzero"` // segment: its number
	Lines   int    `json:"lines,omitzero"`   // end: how many came before
}

// parseMark returns the zero mark for any other line.
func parseMark(raw []byte) mark {
	if !bytes.HasPrefix(raw, []byte(markPrefix)) {
		return mark{}
	}
	var m mark
	if json.Unmarshal(raw, &m) != nil {
		return mark{}
	}
	return m
}

// Export writes the logs and mirrors in dirs, which may be in use, as one file
// of JSON lines. It does not verify them: damage is exported too.
func Export(w io.Writer, dirs ...string) error {
	return ExportBetween(w, time.Time{}, time.Time{}, dirs...)
}

// ExportBetween is Export of the whole segments that cover since to until, and
// of one segment of a log that has none. A zero time is no bound.
func ExportBetween(w io.Writer, since, until time.Time, dirs ...string) error {
	if len(dirs) == 0 {
		return errors.New("audit: no log to export")
	}
	e := exporter{w: bufio.NewWriterSize(w, 64<<10)}
	e.mark(mark{Kind: "start", Format: formatVersion})
	for _, dir := range dirs {
		if err := e.log(dir, since, until); err != nil {
			return err
		}
	}
	e.mark(mark{Kind: "end", Lines: e.lines})
	return cmp.Or(e.err, e.w.Flush())
}

type exporter struct {
	w     *bufio.Writer
	lines int
	err   error
}

func (e *exporter) log(dir string, since, until time.Time) error {
	s, err := openSnapshot(dir)
	if err != nil {
		return err
	}
	defer s.close()
	part, isExcerpt := s.between(since, until)
	e.mark(mark{Kind: "log", Dir: strings.ToValidUTF8(filepath.Base(dir), "?"), Head: strings.ToValidUTF8(string(part.head), "?"), Excerpt: isExcerpt})
	for i, segment := range part.segments {
		e.mark(mark{Kind: "segment", Segment: segment.number})
		for raw, err := range readLines(segment) {
			if err := cmp.Or(err, e.err); err != nil {
				return err
			}
			if !torn(raw) {
				e.line(raw)
			} else if i < len(part.segments)-1 {
				e.line(fmt.Appendf(nil, "%s (cut)\n", raw))
			}
		}
	}
	return e.err
}

// between returns the part of s that covers a time. If it ends early, it ends
// with the checkpoint that starts the next segment, which is then its head.
func (s *snapshot) between(since, until time.Time) (part snapshot, isExcerpt bool) {
	from := 0
	h, _ := parseHead(s.head) // it can lag behind a new segment, and has to stay in
	for i, segment := range s.segments {
		var first line
		for raw := range readLines(io.NewSectionReader(segment, 0, maxLine)) {
			first, _ = parseLine(raw) // an error shows when the segment is exported
			break
		}
		switch started := first.time(); {
		case i == 0 || started.IsZero():
		case started.Before(since) && first.seq <= h.seq:
			from = i
		case !until.IsZero() && !started.Before(until):
			_, mirrorLine, _ := bytes.Cut(s.head, []byte("\n"))
			segment.SectionReader = io.NewSectionReader(segment.SectionReader, 0, int64(len(first.raw)))
			return snapshot{slices.Concat(first.raw, mirrorLine), append(s.segments[from:i:i], segment)}, true
		}
	}
	return snapshot{s.head, s.segments[from:]}, from > 0
}

func (e *exporter) mark(m mark) {
	raw, err := json.Marshal(m)
	e.err = cmp.Or(e.err, err)
	e.line(append(raw, '\n'))
}

func (e *exporter) line(raw []byte) {
	_, err := e.w.Write(raw)
	e.lines, e.err = e.lines+1, cmp.Or(e.err, err)
}

// VerifyExport checks each log in an export as Verify does with a nil key, so the
// caller compares the keys in the summaries with those that it trusts. The error
// is the first *Damage: in a log, or else in the file "export" itself.
func VerifyExport(r io.Reader) ([]Summary, error) {
	var v exportChecker
	err := v.read(r)
	v.finishLog()
	return v.summaries, cmp.Or(v.err, err)
}

type exportChecker struct {
	log       *checker
	summaries []Summary
	err       error
}

func (v *exportChecker) read(r io.Reader) error {
	n, ended := 0, false
	damage := func(problem string) error { return &Damage{File: "export", Line: n, Problem: problem} }
	for x, err := range examine(r) {
		if err != nil {
			return err
		}
		raw := x.text
		if n++; v.log != nil {
			v.log.exportLine = n
		}
		m := parseMark(raw)
		switch {
		case n == 1 && m.Format > formatVersion:
			return fmt.Errorf("audit: the export was %w", errNewer)
		case n == 1 && (m.Kind != "start" || bytes.HasSuffix(raw, []byte("\r\n"))):
			return damage("this is not the exact start of an export: keep its encoding and its line ends as they were written")
		case n == 1:
		case ended:
			return damage("there is more after the end")
		case m.Kind == "log":
			v.finishLog()
			v.log = newChecker(m.Dir, identity{}, []byte(m.Head))
			v.log.Excerpt, v.log.exportLine = m.Excerpt, n
		case v.log == nil || v.log.number == 0 && m.Kind == "":
			return damage("the line belongs to no log")
		case m.Kind == "segment":
			v.log.startSegment(m.Segment)
		case m.Kind == "end" && m.Lines != n-1:
			return damage(fmt.Sprintf("%d lines were exported, and %d are here", m.Lines, n-1))
		case m.Kind == "end":
			ended = true
		default:
			v.log.add(x)
		}
	}
	if n++; !ended {
		return damage("the tail was cut: the export has no end")
	}
	return nil
}

func (v *exportChecker) finishLog() {
	if v.log != nil {
		summary, err := v.log.finish()
		v.summaries, v.err, v.log = append(v.summaries, summary), cmp.Or(v.err, err), nil
	}
}
