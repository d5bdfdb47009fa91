package sidecar

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"irca/sidecar/extproc"
	"irca/sidecar/upstream"
)

const exposureTimeout = 15 * time.Second

// OpenUpstream returns the ingress's server. Nothing is started or connected to until it is used.
func (c Config) OpenUpstream() (upstream.Upstream, error) {
	switch {
	case c.Protocol != "" && c.Protocol != ProtocolMCP && c.Protocol != ProtocolA2A:
		return nil, fmt.Errorf("--protocol %.40q: write %s or %s", c.Protocol, ProtocolMCP, ProtocolA2A)
	case c.Protocol == ProtocolA2A && (c.Upstream == "" || c.SSE):
		return nil, errors.New("--protocol a2a needs --upstream, and neither a command nor --sse: A2A has no such transports")
	case c.Upstream != "":
		return upstream.NewHTTP(c.http())
	}
	return upstream.NewStdio(upstream.StdioConfig{Command: c.Command, Env: c.Env, EnvFiles: c.EnvFiles, Dir: c.Dir, User: c.User, PoolConfig: c.pool()})
}

// Exposure says how other hosts can reach the ingress's server around the sidecar, or is nil.
func (c Config) Exposure(ctx context.Context) (*upstream.Exposure, error) {
	if c.Upstream == "" {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, exposureTimeout)
	defer cancel()
	return upstream.FindExposure(ctx, c.http(), os.DirFS("/proc"), c.Listen)
}

func (c Config) http() upstream.HTTPConfig {
	config := upstream.HTTPConfig{URL: c.Upstream, Dial: c.Dial, Header: c.Header, HeaderFiles: c.HeaderFiles, CAFile: c.CAFile, SSE: c.SSE, Agent: c.Protocol == ProtocolA2A, PoolConfig: c.pool()}
	if c.ExtProc != "" {
		config.Through = extproc.Through
	}
	return config
}

func (c Config) pool() upstream.PoolConfig {
	return upstream.PoolConfig{MaxChildren: c.MaxChildren, Now: c.Now, Logger: c.Logger}
}
