package e2e

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"aidanwoods.dev/go-paseto"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"irca/gateway/state"
	"irca/gateway/store"
	"irca/identity/det"
	"irca/internal/meshtest"
	"irca/internal/pytool"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

// gatewayKeyring reads the secrets of a test's own gateway from its store.
func gatewayKeyring(t *testing.T, m *meshtest.Mesh) (keys state.Keyring) {
	t.Helper()
	s, err := store.Open(filepath.Join(m.Data, store.FileName))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	stored, err := s.Mesh(0)
	if err == nil {
		err = json.Unmarshal(stored.Keyring, &keys)
	}
	if err != nil {
		t.Fatal(err)
	}
	return keys
}

type detClaims map[string]any

func claimsIn(t *testing.T, p meshtest.Permit) (claims detClaims) {
	t.Helper()
	payload, _, err := det.Inspect(p.DET)
	if err == nil {
		err = json.Unmarshal(payload, &claims)
	}
	if err != nil {
		t.Fatal(err)
	}
	return claims
}

func (c detClaims) shift(name string, by time.Duration) {
	at, _ := time.Parse(time.RFC3339, c[name].(string))
	c[name] = at.Add(by).Format(time.RFC3339)
}

// withSignedClaims returns p with edited claims, signed by key under the footer that it had.
func withSignedClaims(t *testing.T, p meshtest.Permit, key ed25519.PrivateKey, edit func(detClaims)) meshtest.Permit {
	t.Helper()
	claims := claimsIn(t, p)
	edit(claims)
	footer, _ := base64.RawURLEncoding.DecodeString(strings.Split(p.DET, ".")[3])
	token, err := paseto.MakeToken(claims, footer)
	if err != nil {
		t.Fatal(err)
	}
	secret, err := paseto.NewV4AsymmetricSecretKeyFromEd25519(key)
	if err != nil {
		t.Fatal(err)
	}
	return bendHeader(det.Header, token.V4Sign(secret, nil))(p)
}

// withSignatureOf returns p with the signature of another permit's DET.
func withSignatureOf(p, other meshtest.Permit) meshtest.Permit {
	parts := strings.Split(p.Header.Get(det.Header), ".")
	body, _ := base64.RawURLEncoding.DecodeString(parts[2])
	signed, _ := base64.RawURLEncoding.DecodeString(strings.Split(other.Header.Get(det.Header), ".")[2])
	copy(body[len(body)-ed25519.SignatureSize:], signed[len(signed)-ed25519.SignatureSize:])
	parts[2] = base64.RawURLEncoding.EncodeToString(body)
	return bendHeader(det.Header, strings.Join(parts, "."))(p)
}

func TestEachClaimIsSignedAndEnforced(t *testing.T) {
	t.Parallel()
	b := startBank(t)
	agent, key := b.Enrol("agent"), gatewayKeyring(t, b.Mesh).DET
	amount := 0
	transfer := func() meshtest.Permit {
		amount++
		return agent.Authorize(wire.AuthorizeRequest{Capability: "bank/transfer", Purpose: "a loan"}, meshtest.NewCall("transfer", fmt.Sprintf(`{"amount":%d}`, amount)))
	}
	session := func() meshtest.Permit {
		return bankSession(agent, meshtest.NewRequest(mcp.MethodDiscover, ""))
	}
	earlier := transfer()
	mustReachServer(t, b.server, agent, earlier)
	spent := claimsIn(t, earlier)

	const notChecked wire.Reason = ""
	otherDigest := "sha256:" + strings.Repeat("0", 64)
	corruptions := map[string]struct {
		value any
		want  wire.Reason // once it is signed with the gateway's key
	}{
		"iss":               {"spiffe://other.example/gateway", wire.DETInvalid},
		"sub":               {"spiffe://bank.example/node/clerk", wire.WrongSubject},
		"aud":               {"spiffe://bank.example/node/bank/instance/0", wire.WrongAudience},
		"boot":              {wire.NewID(), wire.WrongAudience},
		"jti":               {spent["jti"], wire.Replayed},
		"iat":               {50 * time.Second, wire.DETInvalid},
		"exp":               {time.Second, wire.DETInvalid},
		"permitted_action":  {"bank/note", wire.ParamsMismatch},
		"params_digest":     {otherDigest, wire.ParamsMismatch},
		"schema_digest":     {otherDigest, wire.SchemaChanged},
		"restricted_params": {map[string]int{"amount": 1}, wire.ParamsMismatch},
		"binding":           {"scoped", wire.DETInvalid},
		"effect":            {"read", wire.PolicyDenied},
		"tenant":            {"other", wire.PolicyDenied},
		"roles":             {[]string{"clerk"}, wire.PolicyDenied},
		"channel":           {"audit", wire.PolicyDenied},
		"channels":          {[]string{"other"}, wire.PolicyDenied},
		"revision":          {1000, wire.StaleState},
		"idempotency_key":   {spent["idempotency_key"], wire.IdempotencyConflict},
		"first_boot":        {wire.NewID(), wire.OutcomeUnknown},
		"transient_key":     {false, notChecked},
		"decision_id":       {wire.NewID(), notChecked},
		"trace_id":          {wire.NewID(), notChecked},
		"visited_nodes":     {[]string{"clerk"}, notChecked},
		"parent_id":         {wire.NewID(), wire.DETInvalid}, // each of these three needs the others
		"ancestors":         {[]string{wire.NewID()}, wire.DETInvalid},
		"chain_deadline":    {"2100-01-01T00:00:00Z", wire.DETInvalid},
		"approval_id":       {wire.NewID(), wire.ApprovalRequired},
		"actor":             {"teller", notChecked},
		"user":              {true, wire.DETInvalid}, // it needs an actor
		"min_trust":         {"internal", wire.PolicyDenied},
		"purpose":           {"a gift", notChecked},
	}

	// Each claim is tried in a token that has it, so that a new one cannot be missed.
	permits := map[string]func() meshtest.Permit{}
	for field := range reflect.TypeFor[det.Claims]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		permits[name] = transfer
	}
	for _, permit := range []func() meshtest.Permit{session, transfer} {
		for name := range claimsIn(t, permit()) {
			permits[name] = permit
		}
	}
	for name, permit := range permits {
		t.Run(name, func(t *testing.T) {
			corruption, ok := corruptions[name]
			if !ok {
				t.Fatal("say above how to corrupt this claim, and what the ingress then answers")
			}
			p := permit()
			corrupt := withSignedClaims(t, p, key, func(c detClaims) {
				if by, isTime := corruption.value.(time.Duration); isTime {
					c.shift(name, by)
				} else {
					c[name] = corruption.value
				}
				if name == "jti" { // the ingress files spent ids by their expiry
					c["iat"], c["exp"] = spent["iat"], spent["exp"]
				}
			})
			mustStopAtIngress(t, b.server, agent, withSignatureOf(corrupt, p), wire.DETInvalid)
			if corruption.want == notChecked {
				mustReachServer(t, b.server, agent, corrupt)
				return
			}
			mustStopAtIngress(t, b.server, agent, corrupt, corruption.want)
			agent.Present(withSignedClaims(t, permit(), key, func(detClaims) {})).MustBeOK(t)
		})
	}

	t.Run("expired", func(t *testing.T) {
		for _, p := range []meshtest.Permit{transfer(), session(), agent.Permit("bank", "rates", "{}")} {
			mustStopAtIngress(t, b.server, agent, withSignedClaims(t, p, key, func(c detClaims) {
				c.shift("iat", -det.Lifetime-det.Skew)
				c.shift("exp", -det.Lifetime-det.Skew)
			}), wire.DETExpired)
			agent.Present(p).MustBeOK(t)
		}
	})
}

func TestPythonVerifiesALiveCall(t *testing.T) {
	t.Parallel()
	b := startBank(t)
	agent := b.Enrol("agent")
	p := agent.Permit("bank", "transfer", `{"to":"Müller 😀","amount":120.50,"reference":9007199254740993}`)
	mustReachServer(t, b.server, agent, p)
	keys, received := agent.Ask(wire.PathKeys, wire.Empty{}).Body, string(b.server.Calls()[0].Body)

	var input []byte
	for _, request := range []string{received, strings.Replace(received, "120.50", "120.51", 1)} {
		line, err := json.Marshal(map[string]any{"keys": jsontext.Value(keys), "token": p.DET, "salt": p.Header.Get(det.SaltHeader), "request": request})
		if err != nil {
			t.Fatal(err)
		}
		input = append(append(input, line...), '\n')
	}
	var out, problem bytes.Buffer
	verify := exec.CommandContext(t.Context(), pytool.Python(t), "../../identity/det/testdata/verify.py", "call")
	verify.Stdin, verify.Stdout, verify.Stderr = bytes.NewReader(input), &out, &problem
	err := verify.Run()

	var verified detClaims
	if json.Unmarshal(out.Bytes(), &verified) != nil || !reflect.DeepEqual(verified, claimsIn(t, p)) {
		t.Errorf("Python printed %s%s, want the claims of the call that ran", &out, &problem)
	}
	if err == nil || !strings.Contains(problem.String(), "the digest does not match") {
		t.Errorf("Python ended with %v, %q, want it to refuse the changed amount", err, &problem)
	}
}
