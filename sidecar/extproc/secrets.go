package extproc

import (
	"context"
	"fmt"
	"strconv"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tls "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	sds "github.com/envoyproxy/go-control-plane/envoy/service/secret/v3"
	matcher "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/anypb"

	"irca/identity"
	"irca/xds/envoy"
)

// Renewed sends Envoy the new SVID.
func (s *Server) Renewed() { close(*s.renewal.Swap(new(make(chan struct{})))) }

// StreamSecrets keeps Envoy supplied with the secrets that it first asks for. It opens a stream for each.
func (s *Server) StreamSecrets(stream sds.SecretDiscoveryService_StreamSecretsServer) error {
	request, err := stream.Recv()
	if err != nil {
		return err
	}
	s.Changed()
	defer s.Changed()
	ctx, end := s.untilStopping(stream.Context())
	defer end(nil)
	go func() { end(s.eachRequest(stream, func(*discovery.DiscoveryRequest) {})) }()

	for n := 1; ; n++ {
		renewed := *s.renewal.Load()
		response := &discovery.DiscoveryResponse{TypeUrl: request.GetTypeUrl(), VersionInfo: strconv.Itoa(n), Nonce: strconv.Itoa(n)}
		for _, name := range request.GetResourceNames() {
			secret, err := s.secret(name)
			if err != nil {
				return err
			}
			response.Resources = append(response.Resources, secret)
		}
		if err := stream.Send(response); err != nil {
			return err
		}
		select {
		case <-renewed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (s *Server) secret(name string) (*anypb.Any, error) {
	secret := &tls.Secret{Name: name}
	switch name {
	case envoy.SVIDSecret:
		svid, err := s.Identity.GetX509SVID()
		if err != nil {
			return nil, err
		}
		chain, key, err := svid.Marshal()
		if err != nil {
			return nil, err
		}
		secret.Type = &tls.Secret_TlsCertificate{TlsCertificate: &tls.TlsCertificate{CertificateChain: inline(chain), PrivateKey: inline(key)}}
	case envoy.NodesSecret:
		anyNode := &matcher.StringMatcher_Prefix{Prefix: identity.ID(s.Identity.TrustDomain(), identity.Node, "")}
		secret.Type = &tls.Secret_ValidationContext{ValidationContext: &tls.CertificateValidationContext{
			TrustedCa:                 inline(identity.EncodePEM(s.Identity.Roots()...)),
			MatchTypedSubjectAltNames: []*tls.SubjectAltNameMatcher{{SanType: tls.SubjectAltNameMatcher_URI, Matcher: &matcher.StringMatcher{MatchPattern: anyNode}}},
		}}
	default:
		return nil, fmt.Errorf("no secret is called %q: ask for %s or %s", name, envoy.SVIDSecret, envoy.NodesSecret)
	}
	return anypb.New(secret)
}

func inline(data []byte) *core.DataSource {
	return &core.DataSource{Specifier: &core.DataSource_InlineBytes{InlineBytes: data}}
}
