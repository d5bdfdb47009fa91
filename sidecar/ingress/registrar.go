package ingress

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"irca/identity/provenance"
	"irca/internal/api"
	"irca/internal/hop"
	"irca/internal/wire"
	"irca/sidecar/guard"
	"irca/sidecar/upstream"
)

const (
	// DefaultRefresh is how often the upstream's catalogue, and so its health, is read.
	DefaultRefresh = 10 * time.Second

	// listTimeout allows for a stdio server that installs itself at its first start.
	listTimeout = 2 * time.Minute

	// listerReadings is how many readings a stdio server's listing process serves before it may be replaced.
	listerReadings = 6

	minRetry, maxRetry = 100 * time.Millisecond, time.Second
)

// Log messages that a handler may follow, as irca up's does.
const (
	LogServing    = "serving the upstream's tools" // with "tools", their number
	LogNotServing = "not serving; retrying"        // with "error"
	LogHeld       = "new or changed tools are hidden until an operator approves them (see `irca pending`), or the policy lists their digests"
)

// RegistrarConfig is what a Registrar works with.
type RegistrarConfig struct {
	Guard    *guard.Guard
	Upstream hop.Handler
	Gateway  api.Gateway
	Key      ed25519.PrivateKey // the instance's, which signs the catalogue
	Address  string             // at which callers reach the ingress
	Source   *wire.Source       // nil unless the server came in a package
	Refresh  time.Duration
	Logger   *slog.Logger

	// Reachable, if set, says why callers cannot reach the ingress.
	Reachable func(context.Context) error
}

// A Registrar keeps the gateway told of what the upstream offers, and of whether it is up.
type Registrar struct {
	RegistrarConfig
	reader source
	wake   chan struct{}

	stale      atomic.Bool // the gateway may have lost the registration
	problem    atomic.Pointer[error]
	registered *guard.Catalogue // nil while out of service
}

// NewRegistrar returns a registrar that does nothing until it is run.
func NewRegistrar(config RegistrarConfig) *Registrar {
	r := &Registrar{RegistrarConfig: config, wake: make(chan struct{}, 1)}
	r.reader = sourceOf(config.Upstream, config.Guard.Audience(), config.Logger)
	r.problem.Store(new(errors.New("the upstream's catalogue has not been read yet")))
	return r
}

// Ready returns nil while the catalogue can be found and called, or else why not.
func (r *Registrar) Ready() error { return *r.problem.Load() }

// Check has the upstream looked at now.
func (r *Registrar) Check() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// Resend has the registration sent again, even if it has not changed.
func (r *Registrar) Resend() {
	r.stale.Store(true)
	r.Check()
}

// Run works until ctx ends, and then deregisters.
func (r *Registrar) Run(ctx context.Context) {
	defer r.leave(ctx)
	reported := ""
	for retry := minRetry; ; {
		err := r.sync(ctx)
		if ctx.Err() != nil {
			return
		}
		r.problem.Store(&err)
		pause := r.Refresh
		if err == nil {
			retry, reported = minRetry, ""
		} else {
			if pause, retry = retry, min(2*retry, maxRetry); err.Error() != reported {
				reported = err.Error()
				r.Logger.Warn(LogNotServing, "error", err)
			}
		}
		// However many calls fail, the upstream is asked at most once per minRetry.
		if !sleep(ctx, minRetry, nil, nil) || !sleep(ctx, pause-minRetry, r.wake, r.Guard.Freshness.Announced()) {
			return
		}
	}
}

func sleep(ctx context.Context, d time.Duration, wake, announced <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-announced:
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

func (r *Registrar) sync(ctx context.Context) error {
	defer r.Guard.Freshness.Reading()()
	listing, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	if server, ok := r.Upstream.(upstream.Recycler); ok && server.Recycle(r.Guard.Audience(), listerReadings*r.Refresh) {
		r.reader.close(listing)
	}
	catalogue, err := r.reader.read(listing)
	if err == nil && r.Reachable != nil {
		err = r.Reachable(listing)
	}
	if err != nil {
		r.stale.Store(true) // a deregistration may take effect even if its answer is lost
		if r.registered != nil && r.Gateway.Post(ctx, wire.PathDeregister, wire.Deregistration{}, &wire.Empty{}) == nil {
			r.registered = nil
		}
		return fmt.Errorf("waiting for the upstream: %w", err)
	}
	r.Guard.SetCatalogue(catalogue)
	r.reader.subscribe(ctx, r.Guard.Freshness.Announce)
	if !r.stale.Swap(false) && catalogue == r.registered {
		return nil
	}
	registration := r.registration(catalogue)
	var answer wire.Registered
	if err := r.Gateway.Post(ctx, wire.PathRegister, registration, &answer); err != nil {
		r.stale.Store(true)
		return fmt.Errorf("could not register: %w", err)
	}
	if catalogue != r.registered {
		r.Logger.Info(LogServing, "address", r.Address, "tools", len(registration.Tools), "prompts", len(registration.Prompts), "resources", registration.Resources)
		if len(answer.Held) > 0 {
			r.Logger.Warn(LogHeld, "tools", answer.Held)
		}
	}
	r.registered = catalogue
	return nil
}

func (r *Registrar) registration(catalogue *guard.Catalogue) wire.Registration {
	registration := wire.Registration{Address: r.Address, Boot: r.Guard.Boot, Channels: r.Guard.Channels, Versions: catalogue.Versions, Source: r.Source}
	for _, tool := range catalogue.Tools {
		switch wire.Namespace(tool.Name) {
		case wire.PromptPrefix:
			registration.Prompts = append(registration.Prompts, tool.Definition)
		case wire.ResourcePrefix:
			registration.Resources = true
		default:
			registration.Tools = append(registration.Tools, tool.Tool)
		}
	}
	statement, _ := provenance.Of(r.Guard.Node, r.Guard.Instance, registration) // a catalogue holds only strict JSON
	registration.Signature = statement.Sign(r.Key)
	return registration
}

func (r *Registrar) leave(ctx context.Context) {
	r.problem.Store(new(errors.New("shutting down")))
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if err := r.Gateway.Post(ctx, wire.PathDeregister, wire.Deregistration{}, &wire.Empty{}); err != nil {
		r.Logger.Debug("could not deregister; the lease will run out instead", "error", err)
	}
	r.reader.close(ctx)
}
