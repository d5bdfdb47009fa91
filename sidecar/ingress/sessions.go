package ingress

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"strings"

	"irca/internal/hop"
	"irca/sidecar/mcp"
)

// A sessionSeal makes an MCP session belong to the node or the user that opened it.
// The id that a caller sees is the upstream's, behind a MAC of it and its
// wire.Owner, so there is no table to fill or to lose in a restart.
type sessionSeal []byte

func newSessionSeal(secret []byte) sessionSeal { return mac(secret, "irca-session-v1") }

func mac(key []byte, text string) []byte {
	h := hmac.New(sha256.New, key)
	h.Write([]byte(text))
	return h.Sum(nil)
}

func (s sessionSeal) sealed(caller, id string) string {
	return base64.RawURLEncoding.EncodeToString(mac(s, caller+" "+id)[:18]) + "." + id
}

// seal marks the session in a response as caller's.
func (s sessionSeal) seal(header *hop.Header, caller string) {
	if id := header.Get(mcp.SessionHeader); id != "" {
		header.Set(mcp.SessionHeader, s.sealed(caller, id))
	}
}

// open restores the upstream's id in a request. Another's session is one that does not exist.
func (s sessionSeal) open(header *hop.Header, caller string) error {
	given := header.Get(mcp.SessionHeader)
	if given == "" {
		return nil
	}
	_, id, _ := strings.Cut(given, ".")
	if !hmac.Equal([]byte(given), []byte(s.sealed(caller, id))) {
		return mcp.SessionGone()
	}
	header.Set(mcp.SessionHeader, id)
	return nil
}
