package sidecar

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"irca/internal/api"
	"irca/internal/audit"
	"irca/internal/wire"
)

const (
	shipInterval = time.Second // so a busy log costs the gateway one write a second
	maxShipPause = 16 * time.Second
	shipBatch    = 1 << 20

	// maxSetbacks is more replays than a log that was cut or restored needs.
	maxSetbacks = 4

	// lastShipment is how long a sidecar that stops waits for the gateway.
	lastShipment = 2 * time.Second
)

// A shipper keeps the gateway's mirror of a log up to date. While the log has
// nothing new, it sends nothing.
type shipper struct {
	log     *audit.Log
	gateway *api.Client
	logger  *slog.Logger

	reconnected chan struct{}
	stop        context.CancelFunc
	stopped     chan struct{}
	shipped     atomic.Uint64 // the last line that the gateway is known to have

	// Only one goroutine at a time ships.
	after uint64 // what the gateway last answered
	known bool   // false when that may have changed
}

func startShipper(log *audit.Log, gateway *api.Client, logger *slog.Logger) *shipper {
	ctx, stop := context.WithCancel(context.Background())
	s := &shipper{log: log, gateway: gateway, logger: logger, reconnected: make(chan struct{}, 1), stop: stop, stopped: make(chan struct{})}
	go s.run(ctx)
	return s
}

// recheck asks the gateway at once where its mirror ends: it may have been restored.
func (s *shipper) recheck() {
	select {
	case s.reconnected <- struct{}{}:
	default:
	}
}

func (s *shipper) run(ctx context.Context) {
	defer close(s.stopped)
	for pause := shipInterval; ; {
		switch err := s.ship(ctx); {
		case err == nil:
			pause = shipInterval
		case pause == shipInterval && ctx.Err() == nil:
			s.logger.Warn("could not send the audit log to the gateway; it is kept here, and sent later", "error", err)
			fallthrough
		default:
			pause = min(2*pause, maxShipPause)
		}
		select {
		case <-ctx.Done():
			return
		case <-s.reconnected:
			s.known = false
		case <-time.After(pause):
		}
	}
}

// ship sends what was on the disk when it began. Going on until nothing is left
// would chase a busy log with a batch for each fsync.
func (s *shipper) ship(ctx context.Context) error {
	for end, setbacks := s.log.Synced(), 0; setbacks < maxSetbacks; {
		var batch []byte
		if s.known {
			var err error
			if batch, err = s.log.Batch(s.after, shipBatch); len(batch) == 0 {
				return err
			}
		}
		before := s.after
		var answer wire.Shipped
		err := s.gateway.PostLines(ctx, fmt.Sprintf("%s?%s=%d", wire.PathAudit, api.AfterParameter, s.after), batch, &answer)
		if err == nil {
			s.shipped.Store(answer.After)
		}
		switch s.after, s.known = answer.After, err == nil; {
		case err != nil:
			return err
		case batch == nil:
		case s.after <= before:
			setbacks++
		case s.after >= end:
			return nil
		}
	}
	return errors.New("the gateway keeps asking for the same lines: see whether two processes share this instance's key")
}

// backlog counts the lines on the disk that the gateway is not known to have.
func (s *shipper) backlog() int { return max(0, int(s.log.Synced())-int(s.shipped.Load())) }

// Close closes the log, and sends the rest of it with its last checkpoint.
func (s *shipper) Close() error {
	s.stop()
	<-s.stopped
	err := s.log.Close()
	ctx, cancel := context.WithTimeout(context.Background(), lastShipment)
	defer cancel()
	if err := s.ship(ctx); err != nil {
		s.logger.Warn("the gateway may lack the end of the audit log; keep this --data, from which the next start sends it", "error", err)
	}
	return err
}
