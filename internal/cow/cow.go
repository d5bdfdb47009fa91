// Package cow is a map whose versions share what they have in common, so that
// making one from another, and comparing the two, costs a small part of their size.
package cow

import (
	"hash/maphash"
	"iter"
	"maps"
)

// parts is how many pieces a map is in. A change copies one.
const parts = 256

var seed = maphash.MakeSeed()

// A Map never changes. The zero Map is empty.
type Map[K, V comparable] struct {
	parts *[parts]*part[K, V]
	len   int
}

type part[K, V comparable] struct{ entries map[K]V }

func partOf[K comparable](key K) int { return int(maphash.Comparable(seed, key) % parts) }

func (m Map[K, V]) part(i int) *part[K, V] {
	if m.parts == nil {
		return nil
	}
	return m.parts[i]
}

func (m Map[K, V]) entries(i int) map[K]V {
	if p := m.part(i); p != nil {
		return p.entries
	}
	return nil
}

// Len returns the number of keys.
func (m Map[K, V]) Len() int { return m.len }

// Get returns the value of key, and whether it has one.
func (m Map[K, V]) Get(key K) (value V, ok bool) {
	if m.len > 0 {
		value, ok = m.entries(partOf(key))[key]
	}
	return value, ok
}

// All yields the keys and their values, in no fixed order.
func (m Map[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for i := range parts {
			for key, value := range m.entries(i) {
				if !yield(key, value) {
					return
				}
			}
		}
	}
}

// Changed returns the keys that only one of m and old has, or whose values differ.
func (m Map[K, V]) Changed(old Map[K, V]) (keys []K) {
	for i := range parts {
		if m.part(i) == old.part(i) {
			continue
		}
		before, after := old.entries(i), m.entries(i)
		for key, value := range after {
			if was, ok := before[key]; !ok || was != value {
				keys = append(keys, key)
			}
		}
		for key := range before {
			if _, ok := after[key]; !ok {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// A Draft becomes the next version of a map. Its Map may be shared once the last change is made.
type Draft[K, V comparable] struct {
	Map[K, V]
	base Map[K, V]
}

// Draft starts a version from m.
func (m Map[K, V]) Draft() *Draft[K, V] { return &Draft[K, V]{m, m} }

// Set gives key a value.
func (d *Draft[K, V]) Set(key K, value V) { d.edit(key, func(own map[K]V) { own[key] = value }) }

// Delete removes key.
func (d *Draft[K, V]) Delete(key K) { d.edit(key, func(own map[K]V) { delete(own, key) }) }

func (d *Draft[K, V]) edit(key K, change func(own map[K]V)) {
	if d.parts == d.base.parts {
		if d.parts = new([parts]*part[K, V]); d.base.parts != nil {
			*d.parts = *d.base.parts
		}
	}
	i := partOf(key)
	if d.parts[i] == nil {
		d.parts[i] = &part[K, V]{map[K]V{}}
	} else if d.parts[i] == d.base.part(i) {
		d.parts[i] = &part[K, V]{maps.Clone(d.parts[i].entries)}
	}
	own := d.parts[i].entries
	d.len -= len(own)
	change(own)
	d.len += len(own)
}
