package a2a

import (
	"cmp"
	"context"
	"net/url"
	"strconv"
	"strings"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

const (
	// The specification's page sizes.
	defaultPageSize = 50
	maxPageSize     = 100

	// maxListPages is how many of an agent's pages are read for one list.
	maxListPages = 1000
)

// List answers ListTasks with the caller's own tasks. An agent's totals and page
// tokens would tell of others' tasks, so none is passed on in either direction:
// List reads all of the agent's pages under the caller's filters, and its own
// token is the number of the caller's tasks that came before.
func (r *Request) List(ctx context.Context, agent hop.Handler, base string, owns func(task string) (bool, error)) (*hop.Response, error) {
	skip, size, err := r.window()
	if err != nil {
		return nil, err
	}
	var tasks [][]byte
	own, token, bytes := map[string]bool{}, "", 0
	for range maxListPages {
		page, resp, err := r.readPage(ctx, agent, base, token)
		switch {
		case err != nil:
			return nil, err
		case page.IsError && token == "": // about the caller's filters
			return resp, nil
		case page.subject.Kind() != strictjson.Object:
			return nil, wire.Refuse(wire.UpstreamUnavailable, "the agent did not list its tasks; try again")
		}
		for task := range page.subject.Get("tasks").Elements() {
			id := task.Get("id").Text()
			if owned, err := owns(id); err != nil {
				return nil, err
			} else if !owned || own[id] { // a task that changes meanwhile may come twice
				continue
			}
			if own[id] = true; len(own) > skip && len(tasks) < size && bytes < mcp.MaxMessage {
				tasks = append(tasks, append([]byte(nil), task.Raw()...)) // a copy, so that the page can go
				bytes += len(task.Raw())
			}
		}
		if token = page.subject.Get("nextPageToken").Text(); token == "" {
			return r.Answer(listResult(tasks, skip, size, len(own))), nil
		}
	}
	return nil, wire.Refuse(wire.TooLarge, "the list is too long to read: narrow it with contextId, status or statusTimestampAfter")
}

// window returns which of the caller's tasks a list asks for.
func (r *Request) window() (skip, size int, err error) {
	size, sizeErr := wholeNumber(firstSet(r.Params, "pageSize", "page_size"))
	skip, skipErr := wholeNumber(firstSet(r.Params, "pageToken", "page_token"))
	if sizeErr != nil || skipErr != nil || size > maxPageSize {
		return 0, 0, invalidParams.fault("pageSize must be from 1 to %d, and pageToken that of an earlier page", maxPageSize)
	}
	return skip, cmp.Or(size, defaultPageSize), nil
}

func listResult(tasks [][]byte, skipped, size, total int) []byte {
	next := ""
	if shown := skipped + len(tasks); shown < total {
		next = strconv.Itoa(shown)
	}
	return jsonrpc.Object{}.With("tasks", jsonrpc.Array(tasks...)).WithText("nextPageToken", next).
		With("pageSize", []byte(strconv.Itoa(size))).With("totalSize", []byte(strconv.Itoa(total))).JSON()
}

// wholeNumber reads a number or, as ProtoJSON and queries have it, a string. Nothing is 0.
func wholeNumber(v strictjson.Value) (int, error) {
	n, err := strconv.ParseUint(cmp.Or(strings.Trim(string(v.AppendCanonical(nil)), `"`), "0"), 10, 31)
	return int(n), err
}

// readPage returns a page, and a response that holds it and no connection.
func (r *Request) readPage(ctx context.Context, agent hop.Handler, base, token string) (Event, *hop.Response, error) {
	params := omit(r.Params, "pageSize", "page_size", "pageToken", "page_token").
		With("pageSize", []byte(strconv.Itoa(maxPageSize))).With("pageToken", text(token))
	page := r.withParams(params)
	if r.Binding == REST {
		query := url.Values{}
		for name, value := range parsed(params).Members() {
			query.Set(name, cmp.Or(value.Text(), strings.Trim(string(value.Raw()), `"`)))
		}
		path, _, _ := strings.Cut(page.Path, "?")
		page.Path, page.Body = path+"?"+query.Encode(), nil
	}
	page.Path = join(base, page.Path)
	resp, err := agent.Do(ctx, page)
	if err != nil {
		return Event{}, nil, err
	}
	defer resp.Body.Close()
	body, err := readWhole(resp)
	return r.readEvent(resp.Status, body), hop.Reply(resp.Status, resp.Header.Get("Content-Type"), body), err
}
