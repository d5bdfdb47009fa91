package a2a

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

var argumentKinds = map[string]strictjson.Kind{
	"message": strictjson.String, "data": strictjson.Object, "task_id": strictjson.String, "context_id": strictjson.String, "wait": strictjson.Bool,
}

// Call turns the arguments of call_tool into a request in the form that the
// agent prefers: a send with the given id or, for a task_id alone, GetTask.
func (c *Card) Call(arguments strictjson.Value, messageID string) (*Request, error) {
	for name, v := range arguments.Members() {
		if kind, known := argumentKinds[name]; !known || isSet(v) && v.Kind() != kind {
			return nil, wire.Refuse(wire.InvalidArguments, "%.60q does not fit: an agent takes message, task_id and context_id as strings, data as an object and wait as a boolean", name)
		}
	}
	var parts []part
	if message := arguments.Get("message"); message.Text() != "" {
		parts = append(parts, part{kind: TextPart, content: message})
	}
	if data := arguments.Get("data"); isSet(data) {
		parts = append(parts, part{kind: DataPart, content: data})
	}
	e, task := c.endpoints[0], arguments.Get("task_id").Text()
	if len(parts) == 0 && task == "" {
		return nil, wire.Refuse(wire.InvalidArguments, "give a message for the agent, or the task_id of a task to look at")
	} else if len(parts) == 0 {
		return compose(e.Form, GetTask, e.tenant, task, jsonrpc.Object{})
	}

	message := jsonrpc.Object{}.WithText("role", "ROLE_USER")
	if e.isTagged() {
		message = jsonrpc.Object{}.WithText("kind", "message").WithText("role", "user")
	}
	message = message.WithText("messageId", messageID).With("taskId", text(task)).
		With("contextId", text(arguments.Get("context_id").Text())).With(e.partsKey(), e.writeParts(parts))
	wait := string(arguments.Get("wait").Raw()) != "false"
	configuration := jsonrpc.Object{}.With("returnImmediately", []byte(strconv.FormatBool(!wait)))
	if e.Version == Legacy {
		configuration = jsonrpc.Object{}.With("blocking", []byte(strconv.FormatBool(wait)))
	}
	return compose(e.Form, Send, e.tenant, "", jsonrpc.Object{}.With("message", message.JSON()).With("configuration", configuration.JSON()))
}

// ToolResult turns the answer to a request from Call into the result of an MCP tool.
func (r *Request) ToolResult(resp *hop.Response) (jsonrpc.Object, error) {
	body, err := readWhole(resp)
	if err != nil {
		return jsonrpc.Object{}, err
	}
	e := r.readEvent(resp.Status, body)
	switch refusal := ReadRefusal(body); {
	case refusal != nil && resp.Header.Get(ownHeader) != "":
		return mcp.ToolRefusal(refusal), nil
	case e.IsError:
		return toolError(cmp.Or(e.root.Get("error").Get("message").Text(), e.root.Get("message").Text(), http.StatusText(resp.Status))), nil
	case e.State == "" && !isSet(e.subject.Get("messageId")):
		return toolError("the agent's answer is neither a task nor a message"), nil
	}

	var content, data [][]byte
	var texts []string
	for _, p := range r.partsOf(e.subject) {
		if content = append(content, toolContent(p)); p.kind == DataPart {
			data = append(data, p.content.Raw())
		} else if p.kind == TextPart {
			texts = append(texts, p.content.Text())
		}
	}
	// Some clients show a model only the content, and others only what is structured.
	summary := jsonrpc.Object{}.With("state", text(string(e.State))).With("task_id", text(e.Task)).With("context_id", text(e.Context)).With("next", text(advice(e.State)))
	content = append(content, textContent(string(summary.JSON())))
	return jsonrpc.Object{}.With("content", jsonrpc.Array(content...)).
		With("structuredContent", summary.With("message", text(strings.Join(texts, "\n"))).With("data", oneOrMany(data)).JSON()).
		With("isError", []byte(strconv.FormatBool(e.State.isFailure() || e.State == Canceled))), nil
}

func advice(s State) string {
	switch {
	case s == "" || s.IsOver():
		return ""
	case s.IsPaused():
		return "the agent waits for you: call again with a message and this task_id"
	}
	return "the task is still running: call again later with only this task_id"
}

// partsOf returns a message's parts, or those of a task's artifacts and of its status.
func (f Form) partsOf(subject strictjson.Value) (parts []part) {
	for _, holder := range append(slices.Collect(subject.Get("artifacts").Elements()), subject.Get("status").Get("message"), subject) {
		for v := range firstSet(holder, "parts", "content").Elements() {
			p, ok := f.readPart(v)
			if !ok { // shown as it came, so that nothing is lost
				p = part{kind: DataPart, content: v}
			}
			parts = append(parts, p)
		}
	}
	return parts
}

func toolContent(p part) []byte {
	var o jsonrpc.Object
	switch family, _, _ := strings.Cut(p.media(), "/"); {
	case p.kind == TextPart:
		return textContent(p.content.Text())
	case p.kind == DataPart:
		return textContent(string(p.content.Raw()))
	case p.kind == URLPart:
		o = o.WithText("type", "resource_link").With("uri", p.content.Raw()).WithText("name", cmp.Or(p.filename, "file")).With("mimeType", text(p.mediaType))
	case family == "image" || family == "audio":
		o = o.WithText("type", family).With("data", p.content.Raw()).WithText("mimeType", p.mediaType)
	default:
		resource := jsonrpc.Object{}.WithText("uri", "attachment:"+url.PathEscape(cmp.Or(p.filename, "file"))).WithText("mimeType", p.media()).With("blob", p.content.Raw())
		o = o.WithText("type", "resource").With("resource", resource.JSON())
	}
	return o.JSON()
}

func textContent(s string) []byte {
	return jsonrpc.Object{}.WithText("type", "text").WithText("text", s).JSON()
}

func toolError(message string) jsonrpc.Object {
	return jsonrpc.Object{}.With("content", jsonrpc.Array(textContent(message))).With("isError", []byte("true"))
}
