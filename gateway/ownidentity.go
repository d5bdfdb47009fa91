package gateway

import (
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"irca/gateway/state"
	"irca/identity"
	"irca/identity/ca"
	"irca/internal/datadir"
)

// An ownIdentity keeps two SVIDs current: the gateway's, and the one with which
// operator commands on its host call it.
type ownIdentity struct {
	config Config
	state  *state.State
	hosts  []string
	url    string

	mu     sync.Mutex // one renewal at a time
	source *identity.Source
	issuer int64 // of both SVIDs, or 0 while they need renewing
}

func newOwnIdentity(config Config, address *net.TCPAddr, st *state.State) (*ownIdentity, error) {
	host := address.IP.String()
	if address.IP.IsUnspecified() {
		host = "127.0.0.1"
	}
	hosts := append([]string{"localhost", "127.0.0.1", "::1", host}, config.Hosts...)
	if name, err := os.Hostname(); err == nil {
		hosts = append(hosts, name)
	}
	slices.Sort(hosts)
	o := &ownIdentity{config: config, state: st, hosts: slices.Compact(hosts), url: "https://" + net.JoinHostPort(host, strconv.Itoa(address.Port))}
	return o, o.renew()
}

// renew issues new SVIDs if they are due or the issuer has changed.
func (o *ownIdentity) renew() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	keys, now := o.state.Current().Keys, o.config.Now()
	if o.issuer == keys.Issuer.Serial() && !o.source.NeedsRenewal() {
		return nil
	}
	o.issuer = 0
	svid, err := keys.Issuer.NewSVID(ca.Subject{Kind: identity.Gateway, Hosts: o.hosts}, now, o.config.SVIDLifetime)
	if err != nil {
		return err
	}
	// With the root, a new instance can check the chain against its join token's pin.
	svid.Certificates = append(svid.Certificates, keys.Root.Cert)
	if o.source == nil {
		o.source = identity.NewSource(svid, keys.Root.Cert, o.config.Now)
	}
	o.source.SetSVID(svid)
	o.source.RetireIssuersBefore(keys.OldestIssuer)
	if err := o.saveOperator(keys.Issuer, keys.Root.Cert); err != nil {
		return err
	}
	o.issuer = keys.Issuer.Serial()
	return nil
}

// Pin returns the pin of the mesh whose gateway has run on dataDir, or whose operator has logged in there.
func Pin(dataDir string) (identity.Pin, error) {
	dir := operatorDir(dataDir)
	if IsLogin(dataDir) {
		dir = dataDir
	}
	pin, err := identity.SavedPin(dir)
	if err != nil {
		return pin, fmt.Errorf("no gateway has run on %s: start `irca gateway` with that --data, or pass the one that it uses (%w)", dataDir, err)
	}
	return pin, nil
}

func (o *ownIdentity) saveOperator(issuer *ca.Authority, root *x509.Certificate) error {
	svid, err := issuer.NewSVID(ca.Subject{Kind: identity.Operator, Name: identity.LocalOperator}, o.config.Now(), o.config.SVIDLifetime)
	if err != nil {
		return err
	}
	dir := operatorDir(o.config.DataDir)
	if err := identity.Save(dir, svid, root); err != nil {
		return err
	}
	return datadir.WriteFile(filepath.Join(dir, urlFile), []byte(o.url+"\n"))
}
