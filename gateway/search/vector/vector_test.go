package vector

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func randomUnit(rng *rand.Rand, size int) []float32 {
	v, squares := make([]float32, size), 0.0
	for i := range v {
		v[i] = float32(rng.NormFloat64())
		squares += float64(v[i] * v[i])
	}
	for i := range v {
		v[i] /= float32(math.Sqrt(squares))
	}
	return v
}

func TestCosineIsCloseToTheUnroundedOne(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		size := 300 + rng.IntN(1300)
		a, b := randomUnit(rng, size), randomUnit(rng, size)
		var want float32
		for i := range a {
			want += a[i] * b[i]
		}
		v, w := New(a), New(b)
		if got := v.Cosine(w); math.Abs(float64(got-want)) > 0.003 {
			t.Fatalf("size %d: got %v, want %v", size, got, want)
		}
		if got, want := dot(v.codes, w.codes), dotPortable(v.codes, w.codes); got != want {
			t.Fatalf("size %d: the kernel gives %d, and plain Go %d", size, got, want)
		}
	}
}

func TestTheLargestCodesDoNotOverflow(t *testing.T) {
	up, down := New(slices.Repeat([]float32{1. / 256}, MaxDimensions)), New(slices.Repeat([]float32{-1. / 256}, MaxDimensions))
	if same, opposite := down.Cosine(down), up.Cosine(down); same < 0.9999 || opposite > -0.9999 {
		t.Errorf("got %v and %v, want 1 and -1", same, opposite)
	}
}

func TestUnlikeSizesAreUnrelated(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	v := New(randomUnit(rng, 64))
	if v.Cosine(New(randomUnit(rng, 32))) != 0 || v.Cosine(Vector{}) != 0 || (Vector{}).Cosine(Vector{}) != 0 {
		t.Error("want 0")
	}
}

func FuzzParse(f *testing.F) {
	good := New([]float32{0.6, -0.8}).Bytes()
	if _, err := Parse(good); err != nil {
		f.Fatal(err)
	}
	f.Add(good)
	f.Add(good[1:])
	f.Add(make([]byte, len(good)))
	f.Fuzz(func(t *testing.T, data []byte) {
		if v, err := Parse(data); err == nil && (!bytes.Equal(v.Bytes(), data) || v.Cosine(v) < 0.99) {
			t.Errorf("%x was read as %v", data, v)
		}
	})
}
