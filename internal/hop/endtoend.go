package hop

import "slices"

// EndToEnd returns a copy of h without pseudo-headers and the hop-by-hop and framing fields.
func (h Header) EndToEnd() Header {
	return slices.DeleteFunc(slices.Clone(h), func(f Field) bool { return f.HasPrefix(":") || f.isHopByHop() })
}
