package ingress

import (
	"errors"
	"io"
	"net/http"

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
	splitter *mcp.Splitter // finds a write's outcome, or a new task
	left     int64         // bytes to come, or negative if that is not known
	answered bool          // the splitter has found it
	closed   bool
}

func (in *Ingress) watch(resp *hop.Response, pass *guard.Pass, m *mcp.Message) io.ReadCloser {
	w := &watchedBody{body: resp.Body, pass: pass, left: resp.Length}
	if id := pass.AwaitedID(); id != "" {
		w.splitter = mcp.NewSplitter(resp, ledger.MaxOutcome, func(message []byte, whole bool) {
			frame, _ := jsonrpc.Scan(message)
			switch {
			case frame.IsResponse && !whole:
				w.finish(ledger.Outcome{Failed: frame.IsError})
			case frame.IsResponse && !frame.IsCut && jsonrpc.Key(frame.At(frame.ID)) == id:
				if err := pass.Started(frame, in.PerCaller); err != nil {
					in.Logger.Error("could not store whose a task is, so nobody can reach it", "decision", pass.Claims.DecisionID, "error", err)
				}
				w.finish(ledger.Outcome{Failed: frame.Failed(), Message: message})
			}
		})
	} else if pass.KeepsOutcome() && m.ID == nil { // a notification, to which the status is the whole answer
		w.finish(ledger.Outcome{Failed: resp.Status >= http.StatusMultipleChoices, Message: []byte("{}")})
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
	defer w.pass.Close()
	if w.pass.RunsOn() && !w.answered {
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
