// Command bareproxy is the yardstick for the ingress: net/http's reverse proxy
// behind mutual TLS, checking nothing else. It imports only the standard
// library, so that its memory owes nothing to irca.
package main

import (
	"crypto/tls"
	"crypto/x509"
	"flag"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"sync"
)

type buffer = [32 << 10]byte

type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte  { return b.pool.Get().(*buffer)[:] }
func (b *buffers) Put(p []byte) { b.pool.Put((*buffer)(p)) }

func main() {
	listen := flag.String("listen", "", "`address` to listen on")
	upstream := flag.String("upstream", "", "`address` of the server")
	svid := flag.String("svid", "", "PEM `file` with the certificate chain and its key")
	bundle := flag.String("bundle", "", "PEM `file` with the root that clients must chain to")
	flag.Parse()

	config, err := mutualTLS(*svid, *bundle)
	if err != nil {
		log.Fatal(err)
	}
	listener, err := tls.Listen("tcp", *listen, config)
	if err != nil {
		log.Fatal(err)
	}
	log.Print("listening")
	target := &url.URL{Scheme: "http", Host: *upstream}
	log.Fatal(http.Serve(listener, &httputil.ReverseProxy{
		Rewrite:    func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport:  &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true},
		BufferPool: &buffers{sync.Pool{New: func() any { return new(buffer) }}},
	}))
}

func mutualTLS(svid, bundle string) (*tls.Config, error) {
	certificate, err := tls.LoadX509KeyPair(svid, svid)
	if err != nil {
		return nil, err
	}
	root, err := os.ReadFile(bundle)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(root)
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{certificate},
		ClientAuth:   tls.RequireAndVerifyClientCert,
		ClientCAs:    roots,
	}, nil
}
