package gateway

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"irca/identity"
	"irca/internal/api"
	"irca/internal/audit"
	"irca/internal/wire"
)

const faultPolicy = "trust_domain: test\nnodes: {agent: {channels: [a], roles: [r]}, bank: {channels: [a]}}\n"

// A rig is a gateway in this process, so that a test can break its store.
type rig struct {
	*gateway
	t       *testing.T
	address string
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRig(t *testing.T) *rig {
	dir := t.TempDir()
	config := Config{DataDir: dir, PolicyFile: filepath.Join(dir, "policy.yaml"), SVIDLifetime: time.Hour, Now: time.Now, Logger: slog.New(slog.DiscardHandler)}
	check(t, os.WriteFile(config.PolicyFile, []byte(faultPolicy), 0o600))
	file, err := readPolicy(config.PolicyFile)
	check(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	g := &gateway{Config: config}
	g.observer, err = newObserver(t.Context(), config)
	check(t, err)
	check(t, g.open(file, listener.Addr().(*net.TCPAddr)))
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- g.serve(ctx, listener) }()
	t.Cleanup(func() {
		stop()
		check(t, errors.Join(<-done, g.close()))
		if _, err := audit.Verify(AuditDir(dir), nil); err != nil {
			t.Error(err)
		}
	})
	return &rig{g, t, listener.Addr().String()}
}

func (r *rig) operate(path string, in, out any) error {
	return Operate(r.t.Context(), r.DataDir, time.Now, path, in, out)
}

func (r *rig) enroller(node string) *identity.Enroller {
	var token wire.JoinToken
	check(r.t, r.operate(wire.PathJoinToken, wire.JoinTokenRequest{Node: node, TTLSeconds: 60}, &token))
	e, err := identity.NewEnroller(identity.EnrolConfig{Dir: r.t.TempDir(), Node: node, Gateway: r.address, JoinToken: token.Token, Now: time.Now})
	check(r.t, err)
	return e
}

// node enrols an instance, and returns how it posts.
func (r *rig) node(name string) func(path string, in, out any) error {
	e := r.enroller(name)
	check(r.t, e.Enrol(r.t.Context()))
	client := api.NewClient(r.address, e.Source().ClientTLS(identity.OfKind(identity.Gateway)))
	r.t.Cleanup(client.Close)
	return func(path string, in, out any) error { return client.Post(r.t.Context(), path, in, out) }
}

func (r *rig) recorded(event audit.Event) bool {
	for record, err := range audit.Records(AuditDir(r.DataDir), audit.Filter{}) {
		if check(r.t, err); record.Event == event {
			return true
		}
	}
	return false
}

func eventually(t *testing.T, ok func() bool) {
	t.Helper()
	for giveUp := time.Now().Add(20 * time.Second); !ok(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatal("gave up waiting")
		}
	}
}

var (
	errDisk      = errors.New("injected disk error")
	registration = wire.Registration{Address: "127.0.0.1:1", Boot: "boot", Tools: []wire.Tool{{Definition: jsontext.Value(`{"name":"pay"}`)}}}
	payOnce      = wire.AuthorizeRequest{Capability: "bank/pay", ParamsDigest: "sha256:" + strings.Repeat("0", 64), IdempotencyKey: "key"}
	revokeRole   = wire.RevokeRequest{Kind: wire.KindRole, Name: "r"}
)

// Each write prepares a rig and returns the request that writes, and a test of
// whether the gateway is in the state that the request asked for.
var writes = map[string]func(*rig) (write func() error, done func() bool){
	"join token": func(r *rig) (func() error, func() bool) {
		return func() error {
				return r.operate(wire.PathJoinToken, wire.JoinTokenRequest{Node: "agent", TTLSeconds: 60}, new(wire.JoinToken))
			},
			func() bool { return r.recorded(audit.JoinTokenIssued) }
	},
	"enrolment": func(r *rig) (func() error, func() bool) {
		e := r.enroller("agent")
		return func() error { return e.Enrol(r.t.Context()) },
			func() bool { return r.recorded(audit.Enrolled) && len(r.registry.Status(r.state.Current())) == 1 }
	},
	"registration": func(r *rig) (func() error, func() bool) {
		bank, agent := r.node("bank"), r.node("agent")
		return func() error { return bank(wire.PathRegister, registration, new(wire.Registered)) },
			func() bool { return agent(wire.PathAuthorize, payOnce, new(wire.Authorization)) == nil }
	},
	"deregistration": func(r *rig) (func() error, func() bool) {
		bank, agent := r.node("bank"), r.node("agent")
		check(r.t, bank(wire.PathRegister, registration, new(wire.Registered)))
		return func() error { return bank(wire.PathDeregister, wire.Deregistration{}, new(wire.Empty)) },
			func() bool {
				return wire.IsRefusal(agent(wire.PathAuthorize, payOnce, new(wire.Authorization)), wire.UpstreamUnavailable)
			}
	},
	"placement": func(r *rig) (func() error, func() bool) {
		bank, agent := r.node("bank"), r.node("agent")
		check(r.t, bank(wire.PathRegister, registration, new(wire.Registered)))
		var granted wire.Authorization
		return func() error { return agent(wire.PathAuthorize, payOnce, &granted) },
			func() bool { return granted.DET != "" && r.recorded(audit.Granted) }
	},
	"revocation": func(r *rig) (func() error, func() bool) {
		return func() error { return r.operate(wire.PathRevoke, revokeRole, new(wire.Change)) },
			func() bool { return r.state.Current().Denials.Has(wire.KindRole, "r") && r.recorded(audit.Revoked) }
	},
	"unrevocation": func(r *rig) (func() error, func() bool) {
		check(r.t, r.operate(wire.PathRevoke, revokeRole, new(wire.Change)))
		return func() error {
				if err := r.operate(wire.PathUnrevoke, revokeRole, new(wire.Change)); !wire.IsRefusal(err, wire.NotFound) {
					return err
				}
				return nil // the first attempt had landed
			},
			func() bool { return r.state.Current().Denials.Len() == 0 && r.recorded(audit.Unrevoked) }
	},
	"rotation": func(r *rig) (func() error, func() bool) {
		before := r.state.Current().Signer.KeyID()
		return func() error { return r.operate(wire.PathRotate, wire.RotateRequest{}, new(wire.Change)) },
			func() bool { return r.state.Current().Signer.KeyID() != before && r.recorded(audit.Rotated) }
	},
}

var failures = map[string]func(commit func() error) error{
	"lost":              func(func() error) error { return errDisk },
	"stored and failed": func(commit func() error) error { return errors.Join(commit(), errDisk) },
}

func TestEachStoreWriteFailsBothWays(t *testing.T) {
	for name, prepare := range writes {
		for how, fail := range failures {
			t.Run(name+"/"+how, func(t *testing.T) {
				t.Parallel()
				r := newRig(t)
				write, done := prepare(r)
				r.store.Intercept(fail)
				if err := write(); !wire.IsRefusal(err, wire.GatewayUnavailable) || strings.Contains(err.Error(), errDisk.Error()) {
					t.Fatalf("with the store failing: %v", err)
				}
				r.store.Intercept(nil)
				check(t, write())
				if !done() {
					t.Error("the repeated request had no effect")
				}
			})
		}
	}
}

func TestAPolicyEditSurvivesAFailingStore(t *testing.T) {
	for how, fail := range failures {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			before, failed := r.state.Current().Policy.Digest, make(chan struct{})
			r.store.Intercept(func(commit func() error) error {
				r.store.Intercept(nil)
				close(failed)
				return fail(commit)
			})
			check(t, os.WriteFile(r.PolicyFile, []byte(strings.Replace(faultPolicy, "[r]", "[]", 1)), 0o600))
			<-failed
			eventually(t, func() bool { return r.state.Current().Policy.Digest != before && r.recorded(audit.PolicyLoaded) })
		})
	}
}

func TestNothingIsGrantedOffTheRecord(t *testing.T) {
	r := newRig(t)
	bank, agent := r.node("bank"), r.node("agent")
	check(t, bank(wire.PathRegister, registration, new(wire.Registered)))
	check(t, r.audit.Close())
	for _, request := range []wire.AuthorizeRequest{payOnce, {Node: "bank"}} {
		if err := agent(wire.PathAuthorize, request, new(wire.Authorization)); !wire.IsRefusal(err, wire.GatewayUnavailable) {
			t.Errorf("authorize %+v: %v", request, err)
		}
	}
	if err := r.operate(wire.PathRevoke, revokeRole, new(wire.Change)); err == nil || !r.state.Current().Denials.Has(wire.KindRole, "r") {
		t.Errorf("a revocation must take effect and say that it is unrecorded: %v", err)
	}
}
