package audit

import (
	"bytes"
	"crypto/ed25519"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
)

const (
	formatVersion         = 1
	checkpointEvent Event = "checkpoint"
	sigPrefix             = `,"sig":"`

	// sigContext keeps a checkpoint's signature apart from the key's other uses.
	sigContext = "irca audit checkpoint\n"

	// maxUnsigned is the most records between two checkpoints.
	maxUnsigned = 1024
)

var (
	errNewer        = errors.New("written in a newer format than this irca reads: upgrade irca")
	errChanged      = errors.New("the line was changed")
	errBadSignature = errors.New("the checkpoint's signature is wrong: it, or records since the checkpoint before, were rewritten")
)

// An identity says whose log it is.
type identity struct {
	name string
	key  ed25519.PublicKey
}

// check reports whether other is the same log. It takes on from other what id leaves empty.
func (id *identity) check(other identity) error {
	if id.key == nil {
		id.key = other.key
	}
	if id.name == "" {
		id.name = other.name
	}
	if id.name != other.name || !bytes.Equal(id.key, other.key) {
		return fmt.Errorf("signed as %q with key %x, not as %q with key %x", other.name, []byte(other.key), id.name, []byte(id.key))
	}
	return nil
}

// A checkpoint is a signed line. It vouches for every line before it.
type checkpoint struct {
	link
	identity
	prev  link
	first uint64 // the lines before this one were pruned
}

func appendCheckpointBody(b []byte, prev link, t time.Time, name string, key ed25519.PrivateKey, first uint64) []byte {
	start := len(b)
	b = appendStart(b, prev.seq+1, t, checkpointEvent)
	b = fmt.Appendf(b, `,"format":%d`, formatVersion)
	b = appendField(b, `,"log":`, name)
	b = fmt.Appendf(b, `,"public_key":"%x","first":%d,"prev":"%s"`, key.Public(), first, prev.hash[:])
	return fmt.Appendf(b, sigPrefix+`%x"`, ed25519.Sign(key, append([]byte(sigContext), b[start:]...)))
}

// parseCheckpoint checks l's hash and signature against the predecessor and the
// key that l itself names.
func parseCheckpoint(l line) (checkpoint, error) {
	var fields struct {
		Format int    `json:"format"`
		Log    string `json:"log"`
		Key    string `json:"public_key"`
		First  uint64 `json:"first"`
		Prev   string `json:"prev"`
	}
	if !l.is(checkpointEvent) || json.Unmarshal(l.raw, &fields) != nil || len(fields.Prev) != len(digest{}) {
		return checkpoint{}, errChanged
	}
	prev := link{l.seq - 1, digest([]byte(fields.Prev))}
	if !l.follows(prev) {
		return checkpoint{}, errChanged
	}
	if fields.Format > formatVersion {
		return checkpoint{}, errNewer
	}
	signed, sigHex, _ := bytes.Cut(l.body, []byte(sigPrefix))
	sig, sigErr := hex.AppendDecode(nil, bytes.TrimSuffix(sigHex, []byte(`"`)))
	key, keyErr := hex.DecodeString(fields.Key)
	if sigErr != nil || keyErr != nil || len(key) != ed25519.PublicKeySize ||
		!ed25519.Verify(key, append([]byte(sigContext), signed...), sig) {
		return checkpoint{}, errBadSignature
	}
	return checkpoint{l.link, identity{fields.Log, key}, prev, fields.First}, nil
}

// checkpoint says why l is not a checkpoint of the log id.
func (id *identity) checkpoint(l line) error {
	c, err := parseCheckpoint(l)
	if err != nil {
		return err
	}
	return id.check(c.identity)
}
