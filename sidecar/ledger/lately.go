package ledger

import (
	"encoding/binary"
	"slices"
	"time"

	"irca/identity/det"
)

const (
	// A key stays in lately for at least this long, which is well past the life of a DET.
	latelySpan = 2 * (det.Lifetime + 2*det.Skew)

	// At 1,000 writes a second, one new key in 500 is taken for a known one, and looked for in vain.
	latelyBits = 1 << 22
)

// lately spares most writes the search of the file.
//
// The first try of a write without a key has its own decision id for a key. The gateway
// drew that at random, for this boot, and no longer ago than a DET lives. So if no claim of
// that time had the key, as a retry that overtook this try would, the file has no record of it.
type lately struct {
	since   int64
	filters [2][]byte       // Bloom filters of the keys claimed since then, and in the span before
	keys    map[int64]int64 // by caller: no fewer than it has
}

func bitsOf(key []byte) (bits [3]uint32) {
	for i := range bits {
		bits[i] = binary.LittleEndian.Uint32(key[4*i:]) % latelyBits // a key is a hash
	}
	return bits
}

// add notes a claim, with which its caller has no more than that many keys.
func (r *lately) add(h hashes, keys, now int64) {
	if r.keys == nil || now-r.since >= latelySpan.Milliseconds() {
		*r = lately{now, [2][]byte{make([]byte, latelyBits/8), r.filters[0]}, map[int64]int64{}}
	}
	for _, bit := range bitsOf(h.key) {
		r.filters[0][bit/8] |= 1 << (bit % 8)
	}
	r.keys[h.caller] = keys
}

func (r *lately) mayHave(key []byte) bool {
	bits := bitsOf(key)
	return slices.ContainsFunc(r.filters[:], func(filter []byte) bool {
		return filter != nil && !slices.ContainsFunc(bits[:], func(bit uint32) bool { return filter[bit/8]&(1<<(bit%8)) == 0 })
	})
}

// isNew reports whether c is known to have no record and to be within its caller's
// quota, and if so returns no fewer keys than that caller has. It needs deciding.
func (l *Ledger) isNew(c Claim, h hashes) (keys int64, known bool) {
	if !c.Transient || c.isCritical() || c.Key.IdempotencyKey != c.DecisionID || c.FirstBoot != l.cfg.Boot {
		return 0, false
	}
	earlier, later := l.clock()
	stepped := time.Duration(later-earlier)*time.Millisecond > det.Skew // which could bring an old DET back to life
	keys, known = l.lately.keys[h.caller]
	return keys, known && keys < l.cfg.MaxKeys && !stepped && !l.lately.mayHave(h.key)
}
