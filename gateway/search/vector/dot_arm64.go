package vector

//go:noescape
func dot(a, b []byte) int32
