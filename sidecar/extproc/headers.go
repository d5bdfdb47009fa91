package extproc

import (
	"strings"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	extproc "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"

	"irca/internal/hop"
)

// headerOf returns every field that Envoy has, pseudo-headers included.
func headerOf(headers *extproc.HttpHeaders) (header hop.Header) {
	for _, h := range headers.GetHeaders().GetHeaders() {
		header = append(header, hop.Field{Name: h.GetKey(), Value: string(h.GetRawValue())})
	}
	return header
}

// valuesOf joins repeated fields, since a mutation sets each name once.
func valuesOf(header hop.Header) (values []*core.HeaderValue) {
	byName := map[string]*core.HeaderValue{}
	for _, f := range header {
		name := strings.ToLower(f.Name)
		if earlier, ok := byName[name]; ok {
			earlier.RawValue = append(earlier.RawValue, ", "+f.Value...)
			continue
		}
		byName[name] = &core.HeaderValue{Key: name, RawValue: []byte(f.Value)}
		values = append(values, byName[name])
	}
	return values
}

// replacing removes every field that Envoy had, so that only those of header move on.
func replacing(had, header hop.Header) *extproc.HeaderMutation {
	mutation := new(extproc.HeaderMutation)
	for _, f := range had {
		if !f.HasPrefix(":") {
			mutation.RemoveHeaders = append(mutation.RemoveHeaders, f.Name)
		}
	}
	for _, value := range valuesOf(header) {
		mutation.SetHeaders = append(mutation.SetHeaders, &core.HeaderValueOption{Header: value, AppendAction: core.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD})
	}
	return mutation
}
