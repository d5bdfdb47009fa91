// Package vector holds embeddings in one byte per dimension, and compares them with SIMD.
// The arithmetic is in integers, so every CPU gives the same answer.
package vector

import (
	"encoding/binary"
	"errors"
	"math"
)

const (
	// lanes is how many dimensions a kernel takes in one step. Vectors are padded to it with zeros.
	lanes = 32

	// MaxDimensions keeps the sum of products within an int32.
	MaxDimensions = 1 << 16

	scaleSize = 4
)

// A Vector never changes. The zero Vector stands for one that is missing.
type Vector struct {
	codes []byte // two's complement, from -127 to 127
	scale float32
}

// New rounds a vector of unit length, with at most MaxDimensions.
func New(unit []float32) Vector {
	var largest float64
	for _, x := range unit {
		largest = max(largest, math.Abs(float64(x)))
	}
	v := Vector{codes: make([]byte, (len(unit)+lanes-1)/lanes*lanes)}
	var squares float64
	for i, x := range unit {
		code := math.Round(float64(x) / largest * math.MaxInt8)
		v.codes[i] = byte(int8(code))
		squares += code * code
	}
	v.scale = float32(1 / math.Sqrt(squares))
	return v
}

// Missing reports whether v is the zero Vector.
func (v Vector) Missing() bool { return len(v.codes) == 0 }

// Cosine returns the cosine of the angle between v and w, or 0 if their sizes differ.
func (v Vector) Cosine(w Vector) float32 {
	if len(v.codes) != len(w.codes) || v.Missing() {
		return 0
	}
	return float32(dot(v.codes, w.codes)) * (v.scale * w.scale)
}

// Bytes returns v's codes, and then its scale as a little-endian float32.
func (v Vector) Bytes() []byte {
	return binary.LittleEndian.AppendUint32(append(make([]byte, 0, len(v.codes)+scaleSize), v.codes...), math.Float32bits(v.scale))
}

// Parse is the reverse of Bytes. It keeps no reference to data.
func Parse(data []byte) (Vector, error) {
	size := len(data) - scaleSize
	if size <= 0 || size%lanes != 0 || size > MaxDimensions {
		return Vector{}, errors.New("vector: wrong size")
	}
	v := Vector{append([]byte(nil), data[:size]...), math.Float32frombits(binary.LittleEndian.Uint32(data[size:]))}
	if length := v.Cosine(v); !(0.999 < length && length < 1.001 && v.scale > 0) {
		return Vector{}, errors.New("vector: not of unit length")
	}
	return v, nil
}

func dotPortable(a, b []byte) (sum int32) {
	for i, x := range a {
		sum += int32(int8(x)) * int32(int8(b[i]))
	}
	return sum
}
