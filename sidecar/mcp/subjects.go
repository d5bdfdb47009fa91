package mcp

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"

	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/internal/wire"
)

const (
	// RelatedTaskKey in _meta makes a message part of a task. No digest binds it.
	RelatedTaskKey = "io.modelcontextprotocol/related-task"

	tasksExtension = "io.modelcontextprotocol/tasks"

	// maxWatched bounds the URIs, and the tasks, of one subscriptions/listen.
	maxWatched = 1024

	codeLegacyNoResource = -32002
)

// Subjects are what a request names, besides the capability of a call.
type Subjects struct {
	URIs, Prompts, Tasks []string
	Related              string // a task
}

// readSubjects fills in m.Subjects, or returns why they are not certain.
func (m *Message) readSubjects(related strictjson.Value) (problem string) {
	// In a notification or a response, the task may be one that the client runs for the server.
	if m.IsRequest() && related.Exists() && related.Kind() != strictjson.Null {
		if m.Related = related.Get("taskId").Text(); m.Related == "" || hasLookalike(related, "taskId") {
			return RelatedTaskKey + " needs one taskId"
		}
	}
	if m.Class() != Access {
		return ""
	}
	switch ref := m.Params.Get("ref"); {
	case hasLookalike(m.Params, "ref", "taskId"), hasLookalike(ref, "type", "name", "uri"):
		return lookalikeProblem
	case m.Method == MethodListen:
		return m.readFilter()
	case m.nameKey() == "uri":
		m.URIs = []string{m.Name}
	case m.nameKey() == "taskId":
		m.Tasks = []string{m.Name}
	case ref.Get("type").Text() == "ref/prompt" && ref.Get("name").Text() != "" && ref.Get("uri").Text() == "":
		m.Prompts = []string{ref.Get("name").Text()}
	case ref.Get("type").Text() == "ref/resource" && ref.Get("uri").Text() != "" && ref.Get("name").Text() == "":
		m.URIs = []string{TemplateURI(ref.Get("uri").Text())}
	default:
		return "ref must be a ref/prompt with a name, or a ref/resource with a uri"
	}
	return ""
}

func (m *Message) readFilter() (problem string) {
	filter := m.Params.Get("notifications")
	if !isObjectOrNothing(filter) {
		return "notifications must be an object"
	}
	for name, value := range filter.Members() {
		if key := jsonrpc.Key(value.Raw()); key == "[]" || key == "null" || key == "false" {
			continue
		}
		var names []string
		for element := range value.Elements() {
			if names = append(names, element.Text()); len(names) > maxWatched {
				return "one stream can watch 1,024 resources and as many tasks"
			}
		}
		switch name {
		case "toolsListChanged", "promptsListChanged", "resourcesListChanged":
			continue
		case "resourceSubscriptions":
			m.URIs = names
		case "taskIds":
			m.Tasks = names
		default:
			return "notifications has a filter that the mesh cannot govern: remove it"
		}
		if names == nil || slices.Contains(names, "") {
			return name + " must be a list of strings"
		}
	}
	return ""
}

var templateExpression = regexp.MustCompile(`\{[^{}]*\}`)

// TemplateURI returns a URI that stands for those of an RFC 6570 template.
func TemplateURI(template string) string {
	return templateExpression.ReplaceAllStringFunc(template, func(expression string) string {
		switch operator := expression[1:2]; operator {
		case "?", "&", "#", ";":
			return ""
		case "/", ".":
			return operator + "{}"
		}
		return "{}"
	})
}

// MayStartTask reports whether a call has opted in to tasks, in either form.
func (m *Message) MayStartTask() bool {
	return m.Params.Get("task").Exists() || m.Meta().Get(CapabilitiesKey).Get("extensions").Get(tasksExtension).Exists()
}

// ChangesTask reports whether the message is a write that travels under a session's DET, and so has no ledger entry.
func (m *Message) ChangesTask() bool {
	return m.Method == MethodUpdateTask || m.Method == MethodCancelTask
}

// StartedTask returns the id of the task that a response announces, or "".
func StartedTask(response jsonrpc.Frame) string {
	result, _ := strictjson.Parse(response.At(response.Body)) // what is ambiguous gives nobody a task
	if result.Get("resultType").Text() == "task" && result.Get("taskId").Exists() {
		return result.Get("taskId").Text()
	}
	return result.Get("task").Get("taskId").Text()
}

// NoSuchTask is the one answer for a task that does not exist, and for another's.
func NoSuchTask() *Fault {
	return &Fault{Status: http.StatusOK, Code: jsonrpc.CodeInvalidParams, Elsewhere: true, Refusal: wire.Refuse(wire.NotFound, "the task was not found")}
}

// NoSuchPrompt is the one answer for a prompt that does not exist, and for a hidden one.
func NoSuchPrompt(cause string) *Fault {
	return &Fault{Status: http.StatusOK, Code: jsonrpc.CodeInvalidParams, Refusal: wire.Refuse(wire.NotFound, "the prompt was not found").Because(cause)}
}

// NoSuchResource is the one answer for a resource that does not exist, and for a hidden one.
func (m *Message) NoSuchResource(uri, cause string) *Fault {
	f := &Fault{Status: http.StatusOK, Code: jsonrpc.CodeInvalidParams, Data: jsonrpc.Object{}.WithText("uri", uri)}
	if f.Refusal = wire.Refuse(wire.NotFound, "the resource was not found").Because(cause); m.Version == "" {
		f.Code = codeLegacyNoResource
	}
	return f
}

// SaysNoSuchResource reports whether a response has one of the codes that servers use for an absent resource.
func SaysNoSuchResource(response jsonrpc.Frame) bool {
	code, _ := strconv.Atoi(string(response.At(response.Code)))
	return response.IsError && (code == codeLegacyNoResource || code == jsonrpc.CodeInvalidParams)
}
