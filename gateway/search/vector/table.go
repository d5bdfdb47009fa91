package vector

import (
	"crypto/sha256"
	"maps"
	"sync"
	"sync/atomic"
)

// A Key is the digest of a text.
type Key [sha256.Size]byte

// KeyOf returns the key of text.
func KeyOf(text string) Key { return sha256.Sum256([]byte(text)) }

// A Table holds one model's vectors. It is safe for concurrent use, and the zero Table is empty.
type Table struct {
	version atomic.Uint64

	mu      sync.RWMutex
	vectors map[Key]Vector
}

// Version grows whenever vectors are added.
func (t *Table) Version() uint64 { return t.version.Load() }

// Get returns a vector, which may be missing.
func (t *Table) Get(key Key) Vector {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.vectors[key]
}

// Len counts the vectors.
func (t *Table) Len() int {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return len(t.vectors)
}

// Add adds vectors, and may keep the map.
func (t *Table) Add(vectors map[Key]Vector) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.vectors == nil {
		t.vectors = vectors
	} else {
		maps.Copy(t.vectors, vectors)
	}
	t.version.Add(1)
}

// Keep drops the vectors that are not wanted.
func (t *Table) Keep(wanted map[Key]bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.vectors, func(key Key, _ Vector) bool { return !wanted[key] })
}
