package ledger

// Backlog counts the calls that have ended and whose outcomes are not in the file yet.
func (l *Ledger) Backlog() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.backlog)
}
