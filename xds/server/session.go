package server

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/cache/v3"
	"github.com/go-json-experiment/json"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/anypb"

	"irca/identity"
	"irca/xds"
)

var errOnlyDelta = status.Error(codes.InvalidArgument, "only delta subscriptions to "+xds.TypeURL+" are served")

// A session is go-control-plane's cache for one stream. At most one response
// is unacknowledged, so a slow sidecar gets fewer and larger ones.
type session struct {
	source Source
	peer   identity.Peer
	boot   string
	turn   uint32 // at heartbeats
	end    func(error)

	due   atomic.Bool // a response is owed
	stale atomic.Bool // the view may have changed since the last response

	mu       sync.Mutex // also keeps a send from racing the cancellation of its watch
	watch    *watch     // nil while a response is unacknowledged
	revision uint64     // of the last response
	sent     int        // responses so far, which is also go-control-plane's nonce for the last
}

type watch struct {
	request  *cache.DeltaRequest
	versions map[string]string // what the sidecar has
	out      chan cache.DeltaResponse
}

// CreateWatch implements cache.ConfigWatcher.
func (s *session) CreateWatch(*cache.Request, cache.Subscription, chan cache.Response) (func(), error) {
	return nil, errOnlyDelta
}

// CreateDeltaWatch implements cache.ConfigWatcher. Names that the client
// subscribes to are ignored, so that asking for one cannot probe for it.
func (s *session) CreateDeltaWatch(request *cache.DeltaRequest, sub cache.Subscription, out chan cache.DeltaResponse) (func(), error) {
	if request.GetTypeUrl() != xds.TypeURL {
		return nil, errOnlyDelta
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.boot == "": // someone is looking with a sidecar's certificate, which says nothing of the sidecar
	case s.sent == 0:
		revision, _ := strconv.ParseUint(request.GetInitialResourceVersions()[xds.HeartbeatName], 10, 64)
		s.source.Resumed(s.peer, revision)
	case request.GetResponseNonce() == strconv.Itoa(s.sent) && request.GetErrorDetail() == nil:
		s.source.Acknowledged(s.peer, s.boot, s.revision)
	}
	s.watch = &watch{request, sub.ReturnedResources(), out}
	s.respond()
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.watch = nil
	}, nil
}

// mark notes that a response is owed, and whether the view may have changed.
func (s *session) mark(changed bool) {
	if changed {
		s.stale.Store(true)
	}
	s.due.Store(true)
}

func (s *session) flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.respond()
}

func (s *session) respond() {
	if s.watch == nil || !s.due.Swap(false) {
		return
	}
	resp, err := s.next()
	if err != nil {
		s.end(err)
		return
	}
	s.watch.out <- resp // buffered, and this is the watch's only response
	s.watch = nil
	s.sent++
}

func (s *session) next() (cache.DeltaResponse, error) {
	if err := s.source.Check(s.peer); err != nil {
		return nil, err
	}
	age := s.source.Age() // read first, so that it never flatters the view
	resp := &discovery.DeltaDiscoveryResponse{TypeUrl: xds.TypeURL}
	versions := s.watch.versions
	if s.stale.Swap(false) {
		view := s.source.View(s.peer)
		s.revision = view.Revision
		var err error
		if versions, err = diff(view, versions, resp); err != nil {
			return nil, err
		}
	}
	beat, err := json.Marshal(xds.Heartbeat{Revision: s.revision, AgeMillis: age.Milliseconds()})
	resp.SystemVersionInfo = strconv.FormatUint(s.revision, 10)
	resp.Resources = append(resp.Resources, newResource(xds.HeartbeatName, resp.GetSystemVersionInfo(), beat))
	return &cache.DeltaPassthroughResponse{DeltaRequest: s.watch.request, NextVersionMap: versions, DeltaDiscoveryResponse: resp}, err
}

// diff adds to resp what a sidecar with the given versions lacks of view, and
// returns the versions that it then has.
func diff(view View, had map[string]string, resp *discovery.DeltaDiscoveryResponse) (map[string]string, error) {
	has := make(map[string]string, len(view.Denials)+2)
	offer := func(name, version string, body []byte) {
		has[name] = version
		if had[name] != version {
			resp.Resources = append(resp.Resources, newResource(name, version, body))
		}
	}
	for _, each := range []struct {
		name string
		body any
	}{{xds.KeysName, view.Keys}, {xds.NodeName, view.Node}} {
		body, err := json.Marshal(each.body, json.Deterministic(true))
		if err != nil {
			return nil, err
		}
		sum := sha256.Sum256(body)
		offer(each.name, hex.EncodeToString(sum[:16]), body)
	}
	for _, denial := range view.Denials {
		offer(xds.DenialName(denial), "1", nil)
	}
	for name := range had {
		if _, kept := has[name]; !kept && strings.HasPrefix(name, xds.DenialPrefix) {
			resp.RemovedResources = append(resp.RemovedResources, name)
		}
	}
	slices.Sort(resp.RemovedResources)
	return has, nil
}

func newResource(name, version string, body []byte) *discovery.Resource {
	return &discovery.Resource{Name: name, Version: version, Resource: &anypb.Any{TypeUrl: xds.TypeURL, Value: body}}
}
