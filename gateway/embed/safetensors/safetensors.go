// Package safetensors reads floating-point tensors from a safetensors file: a little-endian
// 64-bit length, a JSON header of that length, and the data that the header points into.
package safetensors

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"unsafe"
)

const maxHeaderBytes = 4 << 20 // BERT-large's has 50 kB

// A File is an open safetensors file.
type File struct {
	io.Closer
	data    *io.SectionReader
	entries map[string]entry
}

type entry struct {
	Type    string   `json:"dtype"`
	Shape   []int    `json:"shape"`
	Offsets [2]int64 `json:"data_offsets"`
}

// Open reads the header of the file at path.
func Open(path string) (*File, error) {
	osFile, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	size, err := osFile.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, errors.Join(err, osFile.Close())
	}
	f, err := parse(osFile, size)
	if err != nil {
		return nil, errors.Join(err, osFile.Close())
	}
	f.Closer = osFile
	return f, nil
}

func parse(r io.ReaderAt, size int64) (*File, error) {
	var prefix [8]byte
	_, err := r.ReadAt(prefix[:], 0)
	length := binary.LittleEndian.Uint64(prefix[:])
	if err != nil || length > maxHeaderBytes {
		return nil, errors.New("not a safetensors file: if it is a Git LFS pointer, run git lfs pull")
	}
	header := make([]byte, length)
	if _, err := r.ReadAt(header, 8); err != nil {
		return nil, fmt.Errorf("the header is cut short: %w", err)
	}
	start := 8 + int64(length)
	f := &File{data: io.NewSectionReader(r, start, size-start), entries: map[string]entry{}}
	var members map[string]json.RawMessage
	if err := json.Unmarshal(header, &members); err != nil {
		return nil, fmt.Errorf("header: %w", err)
	}
	delete(members, "__metadata__")
	var total int64
	for name, member := range members {
		var e entry
		if err := json.Unmarshal(member, &e); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", name, err)
		}
		f.entries[name] = e
		if begin, end := e.Offsets[0], e.Offsets[1]; begin < 0 || end < begin || end > f.data.Size() {
			return nil, fmt.Errorf("tensor %q lies outside the file, which may be cut short", name)
		}
		// Tensors that shared bytes would let a small file claim any amount of memory.
		if total += e.Offsets[1] - e.Offsets[0]; total > f.data.Size() {
			return nil, errors.New("tensors overlap")
		}
	}
	return f, nil
}

// Has reports whether the file has a tensor of that name.
func (f *File) Has(name string) bool {
	_, ok := f.entries[name]
	return ok
}

// A Tensor is read from start to end, in pieces of any size.
type Tensor struct {
	data  io.Reader
	widen func(uint16) float32 // nil for F32
}

// Tensor finds a tensor, which must have the given shape and be F32, F16 or BF16.
func (f *File) Tensor(name string, shape ...int) (Tensor, error) {
	e, ok := f.entries[name]
	if !ok {
		return Tensor{}, fmt.Errorf("tensor %q is missing", name)
	}
	if !slices.Equal(e.Shape, shape) {
		return Tensor{}, fmt.Errorf("tensor %q has shape %v, not %v", name, e.Shape, shape)
	}
	length := e.Offsets[1] - e.Offsets[0]
	t, need := Tensor{data: io.NewSectionReader(f.data, e.Offsets[0], length)}, 2.0
	switch e.Type {
	case "F32":
		need = 4
	case "F16":
		t.widen = fromF16
	case "BF16":
		t.widen = fromBF16
	default:
		return Tensor{}, fmt.Errorf("tensor %q is %q, not F32, F16 or BF16: %w", name, e.Type, errors.ErrUnsupported)
	}
	for _, n := range shape {
		need *= float64(n) // which cannot wrap around
	}
	if need != float64(length) {
		return Tensor{}, fmt.Errorf("tensor %q has %d bytes, which does not fit its shape", name, length)
	}
	return t, nil
}

// Read fills dst with the next values.
func (t Tensor) Read(dst []float32) error {
	// Every platform that irca is built for is little-endian, like the file.
	raw := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(dst))), 4*len(dst))
	if t.widen == nil {
		_, err := io.ReadFull(t.data, raw)
		return err
	}
	_, err := io.ReadFull(t.data, raw[:2*len(dst)])
	for i := range slices.Backward(dst) { // so as to overwrite only what is done
		dst[i] = t.widen(binary.LittleEndian.Uint16(raw[2*i:]))
	}
	return err
}

func fromBF16(h uint16) float32 { return math.Float32frombits(uint32(h) << 16) }

func fromF16(h uint16) float32 {
	bits := uint32(h&0x8000)<<16 | uint32(h&0x7fff)<<13
	if h&0x7c00 == 0x7c00 { // infinity or NaN
		bits |= 0xff << 23
	}
	return math.Float32frombits(bits) * 0x1p112 // from an exponent bias of 15 to one of 127
}
