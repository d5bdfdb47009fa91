package e2e

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/spiffe/go-spiffe/v2/bundle/jwtbundle"
	"github.com/spiffe/go-spiffe/v2/proto/spiffe/workload"
	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/svid/jwtsvid"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const workloadDomain = "corp.example"

// An svidIssuer is what stands behind the Workload API in a test.
type svidIssuer interface {
	// register returns a socket at which any caller is the workload id.
	register(id string) string
	unregister(id string) (undo func())
	// rotate replaces the signing key, and takes the old one out of the bundle.
	rotate()
}

// socketDir is short, as the path of a socket has to be.
func socketDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "irca-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

// ownIssuer serves the JWT half of the Workload API.
type ownIssuer struct {
	t          *testing.T
	key        atomic.Pointer[jose.JSONWebKey]
	registered sync.Map
}

func newOwnIssuer(t *testing.T) *ownIssuer {
	i := &ownIssuer{t: t}
	i.rotate()
	return i
}

func (i *ownIssuer) rotate() {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		i.t.Fatal(err)
	}
	i.key.Store(&jose.JSONWebKey{Key: key, KeyID: rand.Text()})
}

func (i *ownIssuer) register(id string) string {
	socket := filepath.Join(socketDir(i.t), "api")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		i.t.Fatal(err)
	}
	i.registered.Store(id, true)
	server := grpc.NewServer()
	workload.RegisterSpiffeWorkloadAPIServer(server, &workloadSocket{issuer: i, id: id})
	go func() { _ = server.Serve(listener) }() // until Stop
	i.t.Cleanup(server.Stop)
	return socket
}

func (i *ownIssuer) unregister(id string) func() {
	i.registered.Delete(id)
	return func() { i.registered.Store(id, true) }
}

type workloadSocket struct {
	workload.UnimplementedSpiffeWorkloadAPIServer
	issuer *ownIssuer
	id     string
}

func (s *workloadSocket) FetchJWTSVID(_ context.Context, req *workload.JWTSVIDRequest) (*workload.JWTSVIDResponse, error) {
	if _, ok := s.issuer.registered.Load(s.id); !ok {
		return nil, status.Error(codes.PermissionDenied, "no identity issued")
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: s.issuer.key.Load()}, nil)
	if err != nil {
		return nil, err
	}
	token, err := jwt.Signed(signer).Claims(jwt.Claims{Subject: s.id, Audience: req.Audience, Expiry: jwt.NewNumericDate(time.Now().Add(time.Minute))}).Serialize()
	return &workload.JWTSVIDResponse{Svids: []*workload.JWTSVID{{SpiffeId: s.id, Svid: token}}}, err
}

func (s *workloadSocket) ValidateJWTSVID(_ context.Context, req *workload.ValidateJWTSVIDRequest) (*workload.ValidateJWTSVIDResponse, error) {
	key, bundle := s.issuer.key.Load(), jwtbundle.New(spiffeid.RequireTrustDomainFromString(workloadDomain))
	if err := bundle.AddJWTAuthority(key.KeyID, key.Public().Key); err != nil {
		return nil, err
	}
	svid, err := jwtsvid.ParseAndValidate(req.Svid, bundle, []string{req.Audience})
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	return &workload.ValidateJWTSVIDResponse{SpiffeId: svid.ID.String()}, nil
}
