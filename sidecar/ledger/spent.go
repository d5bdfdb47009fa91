package ledger

import (
	"encoding/binary"
	"hash/maphash"
	"sync"
	"time"
)

// forgetEvery is how often a Spent that holds tokens drops the expired ones.
const forgetEvery = 5 * time.Second

// Spent remembers which tokens were used. Memory is enough, because a token
// names one boot. It is safe for concurrent use.
type Spent struct {
	now  func() time.Time
	seed maphash.Seed

	mu sync.Mutex
	// seconds groups tokens by the Unix second of their expiry, because a map
	// gives its memory back only when it is dropped whole. A token is a keyed
	// hash of its id: a collision, at odds of 1 in 10^15 under 20,000 tokens a
	// second, refuses a fresh token and never admits a spent one.
	seconds   map[int64]map[[8]byte]struct{}
	forgotten int64 // the latest second dropped
}

// NewSpent returns an empty set. A timer calls now, from its own goroutine.
func NewSpent(now func() time.Time) *Spent {
	return &Spent{now: now, seed: maphash.MakeSeed(), seconds: map[int64]map[[8]byte]struct{}{}}
}

// Spend reports whether this is the first use of a token. expires must follow
// from the token's signed claims, so that it is the same at each use. A token
// as old as one already forgotten counts as spent, whatever the clock says now.
func (s *Spent) Spend(jti string, expires time.Time) bool {
	var token [8]byte
	binary.LittleEndian.PutUint64(token[:], maphash.String(s.seed, jti))
	second := expires.Unix()

	s.mu.Lock()
	defer s.mu.Unlock()
	if second <= s.forgotten {
		return false
	}
	tokens := s.seconds[second]
	if tokens == nil {
		if len(s.seconds) == 0 {
			time.AfterFunc(forgetEvery, s.forget)
		}
		tokens = make(map[[8]byte]struct{}, len(s.seconds[second-1]))
		s.seconds[second] = tokens
	}
	before := len(tokens)
	tokens[token] = struct{}{}
	return len(tokens) > before
}

func (s *Spent) forget() {
	now := s.now().Unix()
	s.mu.Lock()
	defer s.mu.Unlock()
	for second := range s.seconds {
		if second < now {
			delete(s.seconds, second)
			s.forgotten = max(s.forgotten, second)
		}
	}
	if len(s.seconds) > 0 {
		time.AfterFunc(forgetEvery, s.forget)
	}
}
