package ingress

import (
	"fmt"
	"net"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/guard"
	"irca/sidecar/mcp"
)

// Limits on all the pages of a list.
const (
	maxListPages = 20_000
	maxListSize  = 32 << 20
)

// A page is one result of a list method.
type page struct {
	entries      []jsontext.Value
	cursor, meta []byte // nil if there is none
}

func parsePage(method string, result []byte) (p page, err error) {
	if p.entries, p.cursor, p.meta, err = jsonrpc.ScanPage(result, mcp.ListMember(method)); err != nil {
		err = fmt.Errorf("the server's answer to %s cannot be read: %w", method, err)
	}
	return p, err
}

// A liveList reads every page of a list in the caller's own session, and answers with the visible
// entries on one page. What else the server says meanwhile, such as a request for roots, flows on.
type liveList struct {
	pass    *guard.Pass
	message *mcp.Message
	send    func(body []byte) (*hop.Response, error)
	mayHear func(*guard.Pass, jsonrpc.Frame) bool

	page        *hop.Response
	reader      *mcp.Reader
	pages, size int
	entries     []jsontext.Value
	meta        []byte // of the first page
	answered    bool
	unread      net.Buffers
}

// start answers in the framing that the server chose.
func (l *liveList) start() (*hop.Response, error) {
	if err := l.turnTo(nil); err != nil {
		return nil, err
	}
	opening := l.page
	if opening.Status != http.StatusOK { // such as a lost session
		return opening, nil
	}
	first, err := l.next()
	if err != nil {
		l.Close()
		return nil, err
	}
	if l.answered && !mcp.IsEventStream(opening) {
		l.Close()
		return hop.Reply(http.StatusOK, mcp.JSON, first), nil
	}
	l.add(first)
	return &hop.Response{Status: http.StatusOK, Length: -1, Body: l, Header: hop.Header{{Name: "Content-Type", Value: mcp.EventStream}}}, nil
}

// turnTo asks under an id that the caller cannot guess, and so cannot reuse to be sent the page unfiltered.
func (l *liveList) turnTo(cursor []byte) error {
	id := strictjson.Quote("irca-" + wire.NewID())
	params := jsonrpc.Object{}.With("cursor", cursor).With("_meta", l.message.Meta().Raw())
	page, err := l.send(jsonrpc.Request(id, l.message.Method, params.JSON()))
	if err == nil {
		l.page, l.reader = page, mcp.NewReader(page)
	}
	return err
}

// next returns the next message for the caller.
func (l *liveList) next() ([]byte, error) {
	for {
		frame, err := l.reader.Next()
		if err != nil {
			return nil, l.pass.CutShort(err)
		}
		if !frame.IsResponse {
			if frame.ID.Exists() || l.mayHear(l.pass, frame) {
				return frame.Text, nil
			}
			continue
		}
		if l.answered = frame.IsError; l.answered {
			return jsonrpc.AppendLine(nil, frame.Text, jsonrpc.Edit{At: frame.ID, With: l.message.ID}), nil
		}
		p, err := parsePage(l.message.Method, frame.At(frame.Body))
		if err != nil {
			return nil, err
		}
		if l.entries = append(l.entries, p.entries...); l.pages == 0 {
			l.meta = p.meta
		}
		if l.pages, l.size = l.pages+1, l.size+len(frame.Text); l.pages > maxListPages || l.size > maxListSize {
			return nil, wire.Refuse(wire.TooLarge, "the server's list has more than %d pages or %d MiB", maxListPages, maxListSize>>20)
		}
		if l.answered = p.cursor == nil; l.answered {
			return l.message.ListResult(l.visible(), l.meta), nil
		}
		l.Close()
		if err := l.turnTo(p.cursor); err != nil {
			return nil, err
		}
	}
}

func (l *liveList) visible() (visible [][]byte) {
	switch l.message.Method {
	case mcp.MethodListTools:
		return l.pass.Accepted("", l.entries)
	case mcp.MethodListPrompts:
		return l.pass.Accepted(wire.PromptPrefix, l.entries)
	}
	for _, text := range l.entries {
		entry, _ := strictjson.Parse(text) // what is ambiguous names nothing, and is left out
		var shown bool
		switch l.message.Method {
		case mcp.MethodListResources:
			shown = l.pass.SeesResource(entry.Get("uri").Text())
		case mcp.MethodListTemplates:
			shown = l.pass.SeesResource(mcp.TemplateURI(entry.Get("uriTemplate").Text()))
		case mcp.MethodListTasks:
			_, shown = l.pass.SeesTask(entry.Get("taskId").Text())
		}
		if shown {
			visible = append(visible, text)
		}
	}
	return visible
}

func (l *liveList) add(message []byte) {
	l.unread = mcp.Event(jsonrpc.Splice(message))
}

func (l *liveList) Read(p []byte) (int, error) {
	if len(l.unread) == 0 && !l.answered {
		message, err := l.next()
		if err != nil {
			message, l.answered = l.message.Refusal(wire.AsRefusal(err, wire.UpstreamUnavailable, "the server's list broke off; try again")), true
		}
		l.add(message)
	}
	n, err := l.unread.Read(p)
	if !l.answered {
		err = nil // only this event has ended
	}
	return n, err
}

func (l *liveList) Close() error {
	body := l.page.Body
	l.page.Body = http.NoBody
	return body.Close()
}
