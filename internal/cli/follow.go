package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"irca/gateway"
	"irca/gateway/evidence"
	"irca/internal/wire"
)

const followRetry = time.Second

// followRecords prints records until ctx ends or the gateway refuses, and waits out a gateway that is down.
func followRecords(ctx context.Context, sys System, data string, filter wire.RecordsRequest, asJSON bool) error {
	if !filter.Until.IsZero() {
		return errors.New("give either --follow or --until")
	}
	request := wire.FollowRequest{RecordsRequest: filter}
	next := func() (found gateway.Followed, err error) {
		if err = gateway.Operate(ctx, data, sys.Now, wire.PathFollow, request, &found); err == nil {
			request.After = found.Next
		}
		return found, err
	}
	// The cursor is taken before the past is read, so that nothing falls between them.
	if _, err := next(); err != nil {
		return err
	}
	past := map[string]evidence.Entry{} // the last one shown, by log
	if !filter.Since.IsZero() {
		if err := showRecords(ctx, sys, data, filter, asJSON, func(e evidence.Entry) { past[e.Log] = e }); err != nil && !errors.Is(err, errReported) {
			return err
		}
	}
	fmt.Fprintln(sys.Err, "irca: following; Ctrl-C stops")
	for out, down := bufio.NewWriter(sys.Out), false; ; {
		found, err := next()
		refusal, refused := errors.AsType[*wire.Refusal](err)
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // Ctrl-C is how it ends
		case refused && refusal.Reason != wire.GatewayUnavailable:
			return err
		case err != nil && !down:
			fmt.Fprintf(sys.Err, "irca: %v; trying again\n", err)
		case found.Missed:
			fmt.Fprintln(sys.Err, "irca: records may be missing here; without --follow, --since lists all")
		}
		if down = err != nil; down {
			time.Sleep(followRetry)
		}
		shown := func(e evidence.Entry) bool { return e.Seq <= past[e.Log].Seq && !e.Time.After(past[e.Log].Time) }
		for _, e := range slices.DeleteFunc(found.Records, shown) {
			if err := printRecord(out, e, asJSON); err != nil {
				return err
			}
		}
		if err := out.Flush(); err != nil {
			return err
		}
	}
}
