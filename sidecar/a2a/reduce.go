package a2a

import (
	"mime"
	"net/url"
	"path"
	"slices"
	"strings"

	"irca/internal/wire"
)

// Limits say what an agent may receive. What they do not list is refused.
type Limits struct {
	Kinds      []string // of TextPart, DataPart, FilePart and URLPart
	MediaTypes []string // in lower case, such as "text/plain", "image/*" or "*/*"; held against what the sender declares
	MaxBytes   int      // of the reduced parameters, ids included, as JSON
}

// Reduce returns the request that the agent is to get instead of r. Check the
// DET's digest against r, and the policy's rules against the result.
//
// What SDKs add by themselves is dropped: metadata, extensions, baggage,
// references to other tasks and unknown keys. A part is never dropped or cut,
// since the rest could then mean something else: the send is refused.
func (r *Request) Reduce(limits Limits) (*Request, error) {
	params := omit(r.Params, "metadata")
	if r.Operation.IsSend() {
		if err := limits.admit(r.parts); err != nil {
			return nil, err
		}
		message := pick(r.Params.Get("message"), "kind", "messageId", "role", "taskId", "contextId").With(r.partsKey(), r.writeParts(r.parts))
		params = pick(r.Params, "tenant").With("message", message.JSON())
		if configuration := r.Params.Get("configuration"); isSet(configuration) {
			params = params.With("configuration", pick(configuration, "acceptedOutputModes", "historyLength", "returnImmediately", "blocking",
				"taskPushNotificationConfig", "pushNotificationConfig", "pushNotification").JSON())
		}
		if size := len(params.JSON()); size > limits.MaxBytes {
			return nil, wire.Refuse(wire.TooLarge, "the message has %d bytes, and the policy lets this agent receive %d: send less", size, limits.MaxBytes)
		}
	} else if r.Operation == CancelTask {
		params = pick(r.Params, "tenant", "id", "name")
	}
	req := r.withParams(params)
	if target, rawQuery, ok := strings.Cut(req.Path, "?"); ok {
		query, _ := url.ParseQuery(rawQuery) // it was encoded here
		query.Del("metadata")
		req.Path = target + "?" + query.Encode()
	}
	req.Header = only(req.Header, versionHeader, "Content-Type", "Accept", "Traceparent")
	return Parse(req, "")
}

func (l Limits) admit(parts []part) error {
	for _, p := range parts {
		media, _, err := mime.ParseMediaType(p.media())
		matches := func(pattern string) bool {
			ok, _ := path.Match(pattern, media) // a bad pattern matches nothing
			return ok
		}
		if err != nil || !slices.Contains(l.Kinds, p.kind) || !slices.ContainsFunc(l.MediaTypes, matches) {
			return unsupportedContent.of(wire.Refuse(wire.PolicyDenied,
				"the policy does not let this agent receive a %s part of type %.100q: send parts of the kinds %v and the types %v", p.kind, p.media(), l.Kinds, l.MediaTypes))
		}
	}
	return nil
}
