package egress

import (
	"net"
	"testing"

	"irca/sidecar/oauth"
)

func TestTokensCrossNoNetworkInTheClear(t *testing.T) {
	for _, c := range []struct {
		address       net.Addr
		public        string
		isHTTPS, want bool
	}{
		{&net.TCPAddr{IP: net.IPv4zero}, "https://mesh.example", false, false},
		{&net.TCPAddr{IP: net.IPv4zero}, "https://mesh.example", true, true},
		{&net.TCPAddr{IP: net.IPv6loopback}, "https://mesh.example", false, true},
		{&net.TCPAddr{IP: net.IPv6loopback}, "http://localhost", true, false},
		{&net.UnixAddr{}, "https://mesh.example", false, true},
	} {
		resource, err := oauth.New(oauth.Config{PublicURL: c.public, Issuer: "https://issuer.example"}, nil, nil) // which fetches nothing until it is used
		if err != nil {
			t.Fatal(err)
		}
		if _, err := NewUserDoor(c.address, resource, c.isHTTPS); (err == nil) != c.want {
			t.Errorf("%+v: got %v", c, err)
		}
	}
	if (oauth.Config{PublicURL: "https://mesh.example", Issuer: "http://issuer.example"}).Validate() == nil {
		t.Error("keys may come over plain HTTP")
	}
}

func TestAUserHasAShareOfTheQuestions(t *testing.T) {
	qs := questions{open: map[string]*question{}}
	ask := func(user string) bool {
		c := new(call)
		c.first.behalf.Actor, c.first.behalf.User = user, true
		t.Cleanup(func() { qs.dismiss(c) })
		return qs.add(&question{reply: func(_, _ []byte) {}}, c)
	}
	for i := range maxUserQuestions + 1 {
		if ask("teller") != (i < maxUserQuestions) {
			t.Errorf("question %d fared wrongly", i+1)
		}
	}
	if !ask("clerk") {
		t.Error("another user was refused")
	}
}
