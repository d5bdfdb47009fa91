package ingress

import (
	"errors"
	"io"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/sidecar/guard"
	"irca/sidecar/ledger"
	"irca/sidecar/mcp"
)

// A watchedBody is an upstream's answer on its way to the caller. It delays
// nothing, and tells the pass how the call ended.
type watchedBody struct {
	body     io.ReadCloser
	pass     *guard.Pass
	tether   *tether
	splitter *mcp.Splitter // finds a write's outcome
	left     int64         // bytes to come, or negative if that is not known
	answered bool          // the splitter has found it
	closed   bool
}

func watch(resp *hop.Response, pass *guard.Pass, tether *tether, m *mcp.Message) io.ReadCloser {
	w := &watchedBody{body: resp.Body, pass: pass, tether: tether, left: resp.Length}
	if pass.KeepsOutcome() {
		id := jsonrpc.Key(m.ID)
		w.splitter = mcp.NewSplitter(resp, ledger.MaxOutcome, func(message []byte, whole bool) {
			frame, _ := jsonrpc.Scan(message)
			switch {
			case frame.IsResponse && !whole:
				w.finish(ledger.Outcome{Failed: frame.IsError})
			case frame.IsResponse && jsonrpc.Key(frame.At(frame.ID)) == id:
				w.finish(ledger.Outcome{Failed: frame.Failed(), Message: message})
			}
		})
	}
	return w
}

func (w *watchedBody) finish(outcome ledger.Outcome) {
	w.answered = true
	w.pass.Answered(outcome)
}

func (w *watchedBody) Read(p []byte) (int, error) {
	n, err := w.body.Read(p)
	w.left -= int64(n)
	complete := errors.Is(err, io.EOF) || w.left == 0
	switch {
	case w.splitter != nil:
		if w.splitter.Feed(p[:n]); complete {
			w.splitter.End()
		}
	case n > 0 || complete:
		w.pass.Answered(ledger.Outcome{})
	}
	return n, err
}

func (w *watchedBody) Close() error {
	if w.closed {
		return nil
	}
	w.closed = true
	defer w.tether.close()
	defer w.pass.Close()
	if w.tether.slack.Load() && !w.answered {
		w.awaitOutcome()
	}
	return w.body.Close()
}

// awaitOutcome reads on for a caller that has left, and may ask again.
func (w *watchedBody) awaitOutcome() {
	discarded := make([]byte, 32<<10)
	for err := error(nil); err == nil && !w.answered; {
		_, err = w.Read(discarded)
	}
}
