package safetensors

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"testing"
)

func file(header, data string) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header+data...)
}

// read returns the tensor "t", in two pieces.
func read(content []byte, shape ...int) ([]float32, error) {
	f, err := parse(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		return nil, err
	}
	t, err := f.Tensor("t", shape...)
	if err != nil {
		return nil, err
	}
	values := make([]float32, shape[0])
	if err := t.Read(values[:1]); err != nil {
		return nil, err
	}
	return values, t.Read(values[1:])
}

var valid = [][]byte{
	file(`{"__metadata__": {"dtype": "any text"}, "t": {"dtype": "F32", "shape": [4], "data_offsets": [1, 17]}}`,
		"x\x00\x00\x80\x3f\x00\x00\x20\xc0\x00\x00\x80\x33\x00\x00\x80\xff"),
	file(`{"t": {"dtype": "F16", "shape": [4], "data_offsets": [0, 8]}}  `, "\x00\x3c\x00\xc1\x01\x00\x00\xfc"),
	file(`{"t": {"dtype": "BF16", "shape": [4], "data_offsets": [0, 8]}}`, "\x80\x3f\x20\xc0\x80\x33\x80\xff"),
}

func TestEachTypeIsRead(t *testing.T) {
	want := []float32{1, -2.5, 0x1p-24, float32(math.Inf(-1))}
	for _, content := range valid {
		if got, err := read(content, 4); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %v, %v", content, got, err)
		}
		for n := range content {
			if _, err := read(content[:n], 4); err == nil {
				t.Errorf("%q was read", content[:n])
			}
		}
	}
}

func TestBadFilesAreRefusedWithTheCause(t *testing.T) {
	for want, content := range map[string][]byte{
		"git lfs pull":     []byte("version https://git-lfs.github.com/spec/v1\n"),
		"header:":          file(`[]`, ""),
		"is missing":       file(`{}`, ""),
		"outside the file": file(`{"t": {"data_offsets": [-4, 0]}}`, "1234"),
		"overlap":          file(`{"t": {"data_offsets": [0, 4]}, "u": {"data_offsets": [0, 4]}}`, "1234"),
		"shape [2], not":   file(`{"t": {"dtype": "F16", "shape": [2], "data_offsets": [0, 4]}}`, "1234"),
		"does not fit":     file(`{"t": {"dtype": "F16", "shape": [1], "data_offsets": [0, 4]}}`, "1234"),
		`is "I32"`:         file(`{"t": {"dtype": "I32", "shape": [1], "data_offsets": [0, 4]}}`, "1234"),
	} {
		if _, err := read(content, 1); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one with %q", err, want)
		}
	}
}

func FuzzSafetensors(f *testing.F) {
	for _, content := range valid {
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		file, err := parse(bytes.NewReader(content), int64(len(content)))
		if err != nil {
			return
		}
		for name, e := range file.entries {
			if tensor, err := file.Tensor(name, e.Shape...); err == nil && len(e.Shape) == 1 {
				if 2*e.Shape[0] > len(content) || tensor.Read(make([]float32, e.Shape[0])) != nil {
					t.Errorf("%q was accepted, but is not in the file", name)
				}
			}
		}
	})
}
