package a2a

import (
	"cmp"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"irca/internal/hop"
	"irca/sidecar/mcp"
)

// SeekingHeader on a send tells an ingress that its context exists, so that it is not to begin one.
// On a request for the card, it asks instead whether the instance has what it names: a Sought, URL-encoded.
const SeekingHeader = "Irca-Seeking"

// ownHeader marks an error as the sidecar's, since an agent may answer with one that it was given. TrimResponse drops it.
const ownHeader = "Irca-Own"

const (
	versionHeader          = "A2A-Version"
	extensionsHeader       = "A2A-Extensions"
	legacyExtensionsHeader = "X-A2A-Extensions"

	a2aJSON = "application/a2a+json"
)

// Only these cross the mesh. Any other header could select behaviour that no
// digest covers, or carry a credential to a stranger.
var (
	extensionsHeaders = []string{extensionsHeader, legacyExtensionsHeader}
	requestHeaders    = []string{extensionsHeader, legacyExtensionsHeader, "Accept", "Traceparent", "Tracestate", "Baggage"}
	responseHeaders   = []string{extensionsHeader, legacyExtensionsHeader, "Content-Type", "Content-Encoding", "Cache-Control", "X-Accel-Buffering", "Allow", "Retry-After"}
)

// TrimResponse drops from an agent's response the headers that may not move on.
func TrimResponse(resp *hop.Response) { resp.Header = only(resp.Header, responseHeaders...) }

func only(header hop.Header, names ...string) hop.Header {
	return slices.DeleteFunc(slices.Clone(header), func(f hop.Field) bool { return !slices.ContainsFunc(names, f.Is) })
}

func (r *Request) readHeader(header hop.Header, query url.Values) error {
	r.header = only(header, requestHeaders...)
	if len(r.body) > 0 {
		media, params, err := mime.ParseMediaType(header.Get("Content-Type"))
		if err != nil || media != mcp.JSON && media != a2aJSON || !strings.EqualFold(cmp.Or(params["charset"], "utf-8"), "utf-8") {
			f := unsupportedContent.fault("Content-Type must be %s or %s, in UTF-8", mcp.JSON, a2aJSON)
			if r.Binding == REST {
				f.status = http.StatusUnsupportedMediaType
			}
			return f
		}
		r.header.Set("Content-Type", media)
	}
	said := cmp.Or(header.Get(versionHeader), query.Get(versionHeader))
	version := knownVersion(cmp.Or(said, Legacy))
	switch {
	case len(only(header, versionHeader)) > 1 || query.Has(versionHeader) && query.Get(versionHeader) != said:
		return invalidRequest.fault("%s is given twice", versionHeader)
	case version == "":
		return unsupportedVersion.fault("version %.20q of A2A is not supported: use %s or %s", said, Modern, Legacy)
	case r.Operation == "" && r.Binding == JSONRPC: // only the header tells in which form to refuse it
		r.Version = version
	case r.Operation != "" && version != r.Version:
		return unsupportedVersion.fault("this request is written for A2A %s, so it needs the header %s: %[1]s", r.Version, versionHeader)
	}
	r.header.Set(versionHeader, version)
	return nil
}
