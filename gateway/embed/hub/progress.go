package hub

import (
	"fmt"
	"strings"
	"time"
)

const (
	megabyte     = 1e6 // smaller files pass in silence
	barWidth     = 24
	drawInterval = 100 * time.Millisecond
	logInterval  = 5 * time.Second
)

// progress counts the bytes of a download, shows them, and holds off the stall timer.
type progress struct {
	repo        *Repo
	file        string
	done, total int64 // total is negative if unknown
	stall       *time.Timer
	next        time.Time // of showing; zero until the first
}

func (p *progress) Write(b []byte) (int, error) {
	p.stall.Reset(stallTimeout)
	p.done += int64(len(b))
	if max(p.done, p.total) >= megabyte && !time.Now().Before(p.next) {
		p.show()
	}
	return len(b), nil
}

func (p *progress) show() {
	amount, filled := fmt.Sprintf("%.0f MB", float64(p.done)/megabyte), 0
	if p.total > 0 {
		amount += fmt.Sprintf(" of %.0f", float64(p.total)/megabyte)
		filled = int(barWidth * p.done / p.total)
	}
	if p.repo.Progress == nil {
		p.next = time.Now().Add(logInterval)
		p.repo.Log.Info("downloading the model", "model", p.repo.Name, "file", p.file, "done", amount)
		return
	}
	p.next = time.Now().Add(drawInterval)
	fmt.Fprintf(p.repo.Progress, "\r%s [%-*s] %s", p.repo.Name, barWidth, strings.Repeat("=", filled), amount)
}

func (p *progress) end() {
	if p.next.IsZero() {
		return
	}
	p.show()
	if p.repo.Progress != nil {
		fmt.Fprintln(p.repo.Progress)
	}
}
