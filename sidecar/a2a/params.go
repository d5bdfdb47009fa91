package a2a

import (
	"strings"
	"unicode"

	"irca/internal/strictjson"
	"irca/internal/wire"
)

// A shape lists the protocol's keys in an object. Each shape is the union of
// all forms, since a server that speaks several may take one's key in another.
// Keys that it does not list pass, as the specification demands.
type shape map[string]field

type field struct {
	names subject // what its text names
	of    shape   // of the object, or of each element
	list  bool
}

type subject int

const (
	nothing subject = iota
	aTenant
	aTask
	aResource // "tasks/ID", with or without more, in 0.3's REST
	aReference
	aContext
	aMessage
	anAddress
)

var (
	pushShape = shape{"url": {names: anAddress}, "taskId": {names: aTask}, "tenant": {names: aTenant}}
	fileShape = shape{"uri": {}, "bytes": {}, "fileWithUri": {}, "fileWithBytes": {}, "mimeType": {}, "name": {}}
	partShape = shape{"kind": {}, "text": {}, "raw": {}, "url": {}, "data": {}, "file": {of: fileShape}, "mediaType": {}, "filename": {}, "metadata": {}}

	sendShape = shape{
		"tenant": {names: aTenant}, "metadata": {}, "request": {},
		"message": {of: shape{
			"messageId": {names: aMessage}, "taskId": {names: aTask}, "contextId": {names: aContext},
			"referenceTaskIds": {names: aReference, list: true},
			"parts":            {of: partShape, list: true}, "content": {of: partShape, list: true},
			"kind": {}, "role": {}, "metadata": {}, "extensions": {},
		}},
		"configuration": {of: shape{
			"taskPushNotificationConfig": {of: pushShape}, "pushNotificationConfig": {of: pushShape}, "pushNotification": {of: pushShape},
			"acceptedOutputModes": {}, "historyLength": {}, "returnImmediately": {}, "blocking": {},
		}},
	}
	taskShape = shape{"tenant": {names: aTenant}, "id": {names: aTask}, "taskId": {names: aTask}, "name": {names: aResource}, "metadata": {}}
	listShape = shape{"tenant": {names: aTenant}, "contextId": {names: aContext}, "pageSize": {}, "pageToken": {}}
	cardShape = shape{"tenant": {names: aTenant}}

	configShape = shape{
		"tenant": {names: aTenant}, "taskId": {names: aTask}, "name": {names: aResource}, "parent": {names: aResource},
		"url": {names: anAddress}, "pushNotificationConfig": {of: pushShape},
		"config": {of: shape{
			"tenant": {names: aTenant}, "taskId": {names: aTask}, "name": {names: aResource},
			"url": {names: anAddress}, "pushNotificationConfig": {of: pushShape},
		}},
	}
)

func (r *Request) shape() shape {
	switch o := r.Operation; {
	case o.IsSend():
		return sendShape
	case o == ListTasks:
		return listShape
	case o == GetExtendedCard:
		return cardShape
	case o == CreatePush, o.isAboutPush() && !r.isTagged(): // where "id" is the configuration's
		return configShape
	}
	return taskShape
}

func (r *Request) readParams() error {
	if err := r.readField("params", field{of: r.shape()}, r.Params); err != nil {
		return err
	}
	switch o := r.Operation; {
	case o.IsSend():
		return r.readMessage()
	case r.Task == "" && o != ListTasks && o != GetExtendedCard:
		return invalidParams.fault("%s needs the id of a task", o)
	}
	return nil
}

func (r *Request) readField(name string, f field, v strictjson.Value) error {
	switch {
	case !isSet(v):
	case f.list && v.Kind() != strictjson.Array:
		return invalidParams.fault("%s must be an array", name)
	case f.list:
		for element := range v.Elements() {
			if err := r.readField("each of "+name, field{names: f.names, of: f.of}, element); err != nil {
				return err
			}
		}
	case f.of != nil && v.Kind() != strictjson.Object:
		return invalidParams.fault("%s must be an object", name)
	case f.of != nil:
		return r.readObject(f.of, v)
	case f.names == nothing:
	case v.Kind() != strictjson.String:
		return invalidParams.fault("%s must be a string", name)
	case v.Text() != "":
		return r.note(name, f.names, v.Text())
	}
	return nil
}

// readObject refuses other spellings of a key: a2a-go ignores case and takes the
// last, while Python's SDK also takes snake_case. One exception is for clients
// such as A2A's own test kit: outside a send, a lone snake_case key is read. An
// agent that ignores it is left with no task to act on, or with a wider list to filter.
func (r *Request) readObject(s shape, object strictjson.Value) error {
	for key, v := range object.Members() {
		name := s.meantBy(key)
		if name == "" {
			continue
		}
		if name != key && (r.Operation.IsSend() || key != snakeCase(name) || object.Get(name).Exists()) {
			return invalidParams.fault("agents disagree on whether %.60q means %q: give it once, spelt exactly so", key, name)
		}
		if err := r.readField(name, s[name], v); err != nil {
			return err
		}
	}
	return nil
}

func (s shape) meantBy(key string) string {
	if _, exact := s[key]; exact {
		return key
	}
	key = strings.ReplaceAll(strings.ReplaceAll(key, "_", ""), "-", "")
	for name := range s {
		if strings.EqualFold(key, name) {
			return name
		}
	}
	return ""
}

func snakeCase(name string) string {
	var snake strings.Builder
	for _, c := range name {
		if unicode.IsUpper(c) {
			snake.WriteByte('_')
		}
		snake.WriteRune(unicode.ToLower(c))
	}
	return snake.String()
}

func (r *Request) note(name string, what subject, value string) error {
	if len(value) > maxID && what != anAddress {
		return wire.Refuse(wire.TooLarge, "%s is longer than %d bytes", name, maxID)
	}
	switch what {
	case aTenant:
		if value != r.Tenant {
			return invalidParams.fault("a tenant is named that is not the request's own, which REST has in its path")
		}
	case aTask:
		return r.noteTask(value)
	case aResource:
		rest, ok := strings.CutPrefix(value, "tasks/")
		id, _, _ := strings.Cut(rest, "/")
		if !ok || id == "" || strings.Count(rest, "/") > 2 || r.Binding != REST {
			return invalidParams.fault("%s must name the task in the path", name)
		}
		return r.noteTask(id)
	case aReference:
		if r.References = append(r.References, value); len(r.References) > maxReferences {
			return wire.Refuse(wire.TooLarge, "a message may refer to %d tasks", maxReferences)
		}
	case aContext:
		r.Context = value
	case aMessage:
		r.MessageID = value
	case anAddress:
		r.Push = append(r.Push, value)
	}
	return nil
}

func (r *Request) noteTask(id string) error {
	if r.Task != "" && r.Task != id {
		return invalidParams.fault("the request names two different tasks")
	}
	r.Task = id
	return nil
}

func (r *Request) readMessage() error {
	message, key := r.Params.Get("message"), r.partsKey()
	switch {
	case r.Params.Get("request").Exists(): // the message's name in 0.3's proto file
		return invalidParams.fault(`agents disagree on whether "request" means "message": give it once, spelt exactly so`)
	case r.MessageID == "":
		return invalidParams.fault("a send needs a message with a messageId")
	case r.Task != message.Get("taskId").Text():
		return invalidParams.fault("the push configuration names another task than the message")
	case !isSet(message.Get(key)), message.Get("parts").Exists() && message.Get("content").Exists():
		return invalidParams.fault("in this form of A2A, a message has its parts in %q and nowhere else", key)
	}
	for v := range message.Get(key).Elements() {
		p, ok := r.readPart(v)
		if !ok {
			return invalidParams.fault("a part must have one text, file or data, written as A2A %s writes it in %s", r.Version, r.Binding)
		}
		if r.parts = append(r.parts, p); len(r.parts) > maxParts {
			return wire.Refuse(wire.TooLarge, "a message may have %d parts", maxParts)
		}
	}
	return nil
}
