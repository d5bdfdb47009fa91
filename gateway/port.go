package gateway

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
	"time"

	"google.golang.org/grpc/credentials"

	"irca/identity"
	"irca/internal/hop"
	xdsserver "irca/xds/server"
)

const handshakeTimeout = 10 * time.Second

// A port shares one TLS listener between the JSON API and xDS, by ALPN. A gRPC
// client offers only h2, and any client that offers HTTP/1.1 as well gets that.
// Serving gRPC through net/http instead costs twice the CPU and memory per sidecar.
type port struct {
	api, grpc lane
}

// A lane is a listener that yields the port's connections of one protocol.
type lane struct {
	net.Listener
	conns  chan net.Conn
	closed context.Context
}

// openPort accepts on listener until ctx ends.
func openPort(ctx context.Context, listener net.Listener, config *tls.Config, logger *slog.Logger) port {
	config.NextProtos = []string{"http/1.1", "h2"}
	p := port{lane{listener, make(chan net.Conn), ctx}, lane{listener, make(chan net.Conn), ctx}}
	context.AfterFunc(ctx, func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			switch {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil: // out of file descriptors, most likely
				logger.Warn("could not accept a connection", "error", err)
				time.Sleep(100 * time.Millisecond)
			default:
				go p.route(ctx, tls.Server(hop.Quick(conn), config), logger)
			}
		}
	}()
	return p
}

func (p port) route(ctx context.Context, conn *tls.Conn, logger *slog.Logger) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	if err := conn.HandshakeContext(ctx); err != nil {
		logger.Debug("a TLS handshake failed", "client", conn.RemoteAddr(), "error", err)
		if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
			_, _ = plain.Conn.Write([]byte("HTTP/1.0 400 Bad Request\r\n\r\nThe gateway speaks TLS: use https://.\n"))
		}
		conn.Close()
		return
	}
	to := p.api
	if conn.ConnectionState().NegotiatedProtocol == "h2" {
		to = p.grpc
	}
	select {
	case to.conns <- conn:
	case <-ctx.Done():
		conn.Close()
	}
}

func (l lane) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed.Done():
		return nil, net.ErrClosed
	}
}

// Close does nothing, since the port's context ends both lanes.
func (lane) Close() error { return nil }

// handshaken tells gRPC the outcome of a handshake that the port has made.
type handshaken struct {
	credentials.TransportCredentials
}

func (handshaken) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return conn, xdsserver.AuthInfo{Peer: takePeer(conn.(*tls.Conn).ConnectionState().PeerCertificates)}, nil
}

// takePeer returns who is at the other end of a connection, or the zero Peer if they gave no certificate.
// The connection shares chain and never reads it again, so clearing that frees 7 kB for as long as it lasts.
func takePeer(chain []*x509.Certificate) identity.Peer {
	defer clear(chain)
	peer, _ := identity.PeerOf(chain) // the handshake has refused a bad one
	return peer
}
