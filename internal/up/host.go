package up

import (
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"irca/internal/clientconfig"
	"irca/internal/localmesh"
	"irca/internal/wire"
)

const (
	reviewInterval = 2 * time.Second
	maxLogSize     = 8 << 20

	hostLockDescriptor = 3 // the first of a command's ExtraFiles
)

// orders are what a window tells the host that it starts.
type orders struct {
	Dir       string
	Origin    origin
	ServerSum string
	Source    *wire.Source
	Servers   []clientconfig.Server
	Env       []string
	Verbose   bool
	Dashboard bool
	Search    []byte // as JSON, since gob refuses the type of its unset logger
}

func (s *Setup) orders() orders {
	search, _ := json.Marshal(s.Search) //nolint:staticcheck // its client, logger and writer are nil, so all that is encoded is text and a number
	return orders{s.Dir, s.origin(), s.serverSum(), s.Source, s.Servers, s.options.Env, s.options.Verbose, s.options.Dashboard, search}
}

// hostEnviron leaves out irca's own variables, which the window has applied.
func (s *Setup) hostEnviron() []string {
	return slices.DeleteFunc(slices.Clone(s.options.Environ), func(pair string) bool { return strings.HasPrefix(pair, "IRCA_") })
}

type host struct {
	orders
	mesh    localmesh.Mesh
	environ []string
	log     io.Writer
	logger  *slog.Logger
	changed chan struct{} // a server has come up or failed
}

// Host is the background process. It says why it failed in its log, before
// the windows can see that it has ended, and reports whether all went well.
func Host(ctx context.Context, o Options) bool {
	var h host
	if flags, err := unix.FcntlInt(hostLockDescriptor, unix.F_GETFD, 0); err != nil || flags&unix.FD_CLOEXEC != 0 {
		fmt.Fprintf(o.Log, "irca: --%s is for irca up itself\n", HostFlag)
		return false
	}
	syscall.CloseOnExec(hostLockDescriptor)
	held := os.NewFile(hostLockDescriptor, hostLock)
	alone := make(chan *os.File, 1)
	defer func() {
		// In this order, or a window that waits for the second would find the first still held.
		if held.Close(); len(alone) > 0 {
			(<-alone).Close()
		}
	}()

	var err error
	if session, _ := unix.Getsid(0); session == os.Getpid() {
		err = orphan(o, held)
	} else if err = gob.NewDecoder(o.In).Decode(&h.orders); err == nil {
		ctx, stop := context.WithCancel(ctx)
		go func() {
			defer stop()
			windows, _ := lock(h.Dir, windowsLock, syscall.LOCK_EX) // without it, the host could never know when to end
			alone <- windows
		}()
		h.mesh = localmesh.Mesh{Dir: h.Dir, Now: o.Now, Dashboard: h.Dashboard}
		h.environ, h.log, h.logger, h.changed = o.Environ, o.Log, newLogger(o.Log, h.Verbose), make(chan struct{}, 1)
		err = h.run(ctx)
	}
	if err != nil {
		fmt.Fprintf(o.Log, "irca: %v\n", err)
	}
	return err == nil
}

// orphan starts the host again and leaves it. A client that closes a window
// may kill all of that window's descendants, and the host must not be one.
func orphan(o Options, held *os.File) error {
	cmd, err := hostCommand(o.File, o.In, o.Log, held)
	if err != nil {
		return err
	}
	return cmd.Start()
}

func (h *host) run(ctx context.Context) (err error) {
	if err := json.Unmarshal(h.Search, &h.mesh.Search); err != nil {
		return err
	}
	stopGateway, err := h.mesh.StartGateway(ctx, h.Origin.Policy, h.logger)
	defer func() { err = errors.Join(err, stopGateway()) }()
	if err != nil {
		return err
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var servers []*server
	for _, entry := range h.Servers {
		if entry.Runs() {
			s := newServer(h, entry)
			servers = append(servers, s)
			running.Go(func() { s.run(ctx) })
		}
	}
	held := &heldTools{host: h}
	defer held.withdraw()

	state := hostState{Version: stateVersion, Gateway: h.mesh.URL, Started: h.mesh.Now(), Origin: h.Origin, ServerSum: h.ServerSum}
	for reviewed := state.Started; ; {
		var starting []string
		for _, s := range servers {
			if !s.decided.Load() {
				starting = append(starting, s.Node)
			}
		}
		// While many servers start, a review after each would take time quadratic in their number.
		if now := h.mesh.Now(); len(starting) == 0 || now.Sub(reviewed) >= reviewInterval {
			held.review(ctx)
			reviewed = now
		}
		if !state.Settled {
			state.Starting, state.Settled = starting, len(starting) == 0
			if err := state.write(h.Dir); err != nil {
				return err
			}
		}
		if info, err := os.Stat(sharedFile(h.Dir, logFile)); err == nil && info.Size() > maxLogSize {
			_ = os.Truncate(sharedFile(h.Dir, logFile), 0) // the windows have copied it
		}
		select {
		case <-ctx.Done():
			return nil
		case <-h.changed:
		case <-time.After(reviewInterval):
		}
	}
}
