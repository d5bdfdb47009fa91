package vector

import "golang.org/x/sys/cpu"

func dot(a, b []byte) int32 {
	if cpu.X86.HasAVX2 {
		return dotAVX2(a, b)
	}
	return dotPortable(a, b)
}

//go:noescape
func dotAVX2(a, b []byte) int32
