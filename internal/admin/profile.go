package admin

import (
	"bytes"
	"context"
	"net/http"
	"net/url"
	"runtime/pprof"
	"strconv"
	"time"

	"irca/internal/hop"
)

const maxProfileSeconds = 60

// profile serves what go tool pprof asks for. It is not net/http/pprof, which
// would also serve the command line, and with it a join token.
func profile(ctx context.Context, name, rawQuery string) *hop.Response {
	query, _ := url.ParseQuery(rawQuery)
	number := func(name string) int {
		n, _ := strconv.Atoi(query.Get(name))
		return n
	}
	var out bytes.Buffer
	var err error
	switch p := pprof.Lookup(name); {
	case p != nil:
		err = p.WriteTo(&out, min(number("debug"), 1))
	case name == "profile":
		if err = pprof.StartCPUProfile(&out); err == nil {
			select {
			case <-ctx.Done():
			case <-time.After(time.Duration(min(max(number("seconds"), 1), maxProfileSeconds)) * time.Second):
			}
			pprof.StopCPUProfile()
		}
	default:
		return hop.Text(http.StatusNotFound, "try profile, heap or goroutine")
	}
	if err != nil {
		return hop.Text(http.StatusConflict, err.Error())
	}
	return hop.Reply(http.StatusOK, "application/octet-stream", out.Bytes())
}
