package extproc

import (
	"slices"
	"strings"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	extproc "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"

	"irca/internal/hop"
)

// headerOf returns every field that Envoy has, pseudo-headers included.
func headerOf(headers *extproc.HttpHeaders) hop.Header {
	header := make(hop.Header, 0, len(headers.GetHeaders().GetHeaders()))
	for _, h := range headers.GetHeaders().GetHeaders() {
		header = append(header, hop.Field{Name: h.GetKey(), Value: string(h.GetRawValue())})
	}
	return header
}

// valuesOf joins repeated fields, since a mutation sets each name once.
func valuesOf(header hop.Header) (values []*core.HeaderValue) {
	for _, f := range header {
		name := strings.ToLower(f.Name)
		if i := slices.IndexFunc(values, func(earlier *core.HeaderValue) bool { return earlier.Key == name }); i >= 0 {
			values[i].RawValue = append(values[i].RawValue, ", "+f.Value...)
		} else {
			values = append(values, &core.HeaderValue{Key: name, RawValue: []byte(f.Value)})
		}
	}
	return values
}

// replacing removes every field that Envoy had, so that only those of header move on. It leaves alone those that would come back the same.
func replacing(had, header hop.Header) *extproc.HeaderMutation {
	mutation := new(extproc.HeaderMutation)
	changed := slices.Clone(header)
	for _, f := range had {
		switch {
		case isOnly(had, f) && isOnly(header, f) && !f.Is("content-length"):
			changed.Delete(f.Name)
		case !f.HasPrefix(":"):
			mutation.RemoveHeaders = append(mutation.RemoveHeaders, f.Name)
		}
	}
	for _, value := range valuesOf(changed) {
		mutation.SetHeaders = append(mutation.SetHeaders, &core.HeaderValueOption{Header: value, AppendAction: core.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD})
	}
	return mutation
}

// isOnly reports whether header has f, and no other field of its name.
func isOnly(header hop.Header, f hop.Field) bool {
	named := func(other hop.Field) bool { return other.Is(f.Name) }
	i := slices.IndexFunc(header, named)
	return i >= 0 && header[i].Value == f.Value && !slices.ContainsFunc(header[i+1:], named)
}
