package up

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"irca/internal/clientconfig"
	"irca/internal/datadir"
	"irca/internal/localmesh"
	"irca/sidecar"
)

const (
	maxWindows = 64
	drain      = 2 * time.Second

	// How often a window looks at the host, while it waits for something and afterwards.
	eagerPoll, idlePoll = 20 * time.Millisecond, 250 * time.Millisecond
)

var errHostEnded = errors.New("the background process that runs the servers has ended: start irca up again")

// Run serves one client until ctx ends or the client closes its pipe.
func (s *Setup) Run(ctx context.Context) error {
	o := s.options
	if !slices.ContainsFunc(s.Servers, clientconfig.Server.Runs) {
		s.printSkipped(o.Log)
		return fmt.Errorf("%s has no server that can run", s.Path)
	}
	host, err := s.attach()
	if err != nil {
		return err
	}
	defer host.close()
	state, err := s.awaitGateway(ctx, host)
	if err != nil || ctx.Err() != nil {
		return err
	}
	slot, release, err := takeSlot(s.Dir)
	if err != nil {
		return err
	}
	defer release.Close()

	ctx, stop := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop(nil)
	welcomed, settled := make(chan struct{}), make(chan struct{})
	watching.Go(func() { stop(s.watch(ctx, host, welcomed, settled)) })
	config := sidecar.Config{Node: clientNode, DataDir: slot, Drain: drain, Settled: settled, Logger: newLogger(o.Log, o.Verbose).With("node", clientNode)}
	out := o.Out
	if o.Stdio {
		config.Stdio, out = &sidecar.Stdio{Path: o.Endpoint, In: o.In, Out: o.Out}, o.Log
	} else {
		config.Egress, config.EgressToken = o.Egress, o.EgressToken
	}
	config.Ready = func(at sidecar.Addresses) {
		s.printWelcome(out, at.Egress)
		if s.printSkipped(o.Log); state.ServerSum != s.serverSum() {
			fmt.Fprintln(o.Log, "The servers were started by another window, from other settings than these. Close every window to apply the change.")
		}
		close(welcomed)
	}
	mesh := localmesh.Mesh{Dir: s.Dir, URL: state.Gateway, Now: o.Now}
	switch err := mesh.RunSidecar(ctx, config); {
	case errors.Is(context.Cause(ctx), errHostEnded):
		return errHostEnded
	case errors.Is(err, syscall.EADDRINUSE):
		return fmt.Errorf("%s is in use: pass another --egress, such as %s for any free port", o.Egress, localmesh.AnyPort)
	default:
		return err
	}
}

func (s *Setup) origin() origin { return origin{s.Path, s.Workspace, s.PolicyFile} }

func (s *Setup) serverSum() string {
	servers := slices.DeleteFunc(slices.Clone(s.Servers), func(s clientconfig.Server) bool { return !s.Runs() })
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%#v %q", servers, s.options.Env)))
}

// awaitGateway returns the host's first state, unless that host serves something else.
func (s *Setup) awaitGateway(ctx context.Context, host *link) (state hostState, err error) {
	for ; ctx.Err() == nil; time.Sleep(eagerPoll) {
		switch state, err = readState(s.Dir); {
		case err != nil:
			return state, err
		case !isHeld(host.host):
			host.copyLog(s.options.Log)
			return state, errors.New("the mesh did not start")
		case state.Gateway == "":
			continue
		case state.Origin != s.origin():
			return state, fmt.Errorf("%s is in use for %s (workspace %q, policy %s): close the clients that use it, or pass another --data",
				s.Dir, state.Origin.File, state.Origin.Workspace, state.Origin.Policy)
		}
		break
	}
	return state, nil
}

// takeSlot returns the data directory of an instance that no other window is using.
func takeSlot(dir string) (slot string, release io.Closer, err error) {
	for n := range maxWindows {
		slot = filepath.Join(dir, "windows", strconv.Itoa(n+1))
		if release, err = datadir.Lock(slot); err == nil {
			return filepath.Join(slot, "instance"), release, nil
		}
	}
	return "", nil, fmt.Errorf("none of the %d places for a window is free: %w", maxWindows, err)
}

// watch runs until ctx or the host ends. It copies the host's log below the
// welcome, and closes settled once waiting for servers is over.
func (s *Setup) watch(ctx context.Context, host *link, welcomed <-chan struct{}, settled chan<- struct{}) error {
	log := s.options.Log
	for waiting := true; waiting && isHeld(host.host); {
		select {
		case <-ctx.Done():
			return nil
		case <-welcomed:
			waiting = false
		case <-time.After(idlePoll):
		}
	}
	for pause := eagerPoll; ; {
		alive := isHeld(host.host)
		if host.copyLog(log); !alive {
			return errHostEnded
		}
		if settled != nil {
			if state, err := readState(s.Dir); err != nil || state.Settled || s.options.Now().Sub(state.Started) > s.options.Wait {
				if host.copyLog(log); len(state.Starting) > 0 {
					fmt.Fprintf(log, "Still starting, and listed once up: %s\n", strings.Join(state.Starting, ", "))
				}
				close(settled)
				settled, pause = nil, idlePoll
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
	}
}
