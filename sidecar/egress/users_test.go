package egress

import (
	"errors"
	"net"
	"strconv"
	"testing"
	"time"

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

func TestAUserDisplacesOnlyItsOwnSessionsAndLevels(t *testing.T) {
	s, opened := sessions{open: map[party]*conversation{}}, make(chan struct{})
	close(opened)
	var l levels
	open := func(user string, n int) {
		p := party{client: user + strconv.Itoa(n), user: user}
		s.makeRoom(user)
		s.open[p] = &conversation{party: p, lastUsed: time.Unix(int64(n), 0), opened: opened, err: errors.New("no server to hang up on")}
		l.set(p.client, user, "debug")
	}
	open("clerk", 0)
	for n := range maxLogLevels {
		open("teller", n+1)
	}
	if s.open[party{client: "clerk0", user: "clerk"}] == nil || len(s.open) != 1+maxUserConversations {
		t.Errorf("another user's session is gone, or %d are open", len(s.open))
	}
	if l.get("clerk0") != "debug" || len(l.bySession) > maxLogLevels {
		t.Errorf("another user's level is gone, or %d are kept", len(l.bySession))
	}
	for n := range maxLogLevels {
		open("visitor"+strconv.Itoa(n)+"-", n)
	}
	if len(s.open) != maxConversations || len(l.bySession) != maxLogLevels {
		t.Errorf("many users have %d sessions and %d levels", len(s.open), len(l.bySession))
	}
}
