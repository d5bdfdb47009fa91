package hop

import (
	"net"
	"net/url"
	"strings"
)

// IsLoopback reports whether u names this host: localhost, or a loopback address.
func IsLoopback(u *url.URL) bool {
	return strings.EqualFold(u.Hostname(), "localhost") || net.ParseIP(u.Hostname()).IsLoopback()
}
