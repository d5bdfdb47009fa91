package e2e

import (
	"crypto/tls"
	"net"
	"strings"
	"testing"

	"irca/internal/meshtest"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

func TestOneCallerCannotStarveAnother(t *testing.T) {
	t.Parallel()
	const limit = 8
	b := bank{Mesh: meshtest.Start(t, bankPolicy), server: meshtest.NewServer(t, bankTools()...)}
	b.ingress = b.Ingress("bank", "--upstream", b.server.URL, "--max-in-flight", "8")
	flooder, other := b.Enrol("agent"), b.Egress("clerk")

	// Handshakes that stall before their first byte, and after their first record's header.
	for _, address := range []string{b.ingress.Address, b.Address} {
		for i := range 100 {
			conn, err := net.Dial("tcp", address)
			mustDo(t, err)
			defer conn.Close()
			_, err = conn.Write([]byte{22, 3, 1, 1, 0}[:i%2*5])
			mustDo(t, err)
		}
	}
	// And a request whose body never comes.
	conn, err := tls.Dial("tcp", b.ingress.Address, flooder.TLS())
	mustDo(t, err)
	defer conn.Close()
	_, err = conn.Write([]byte("POST /mcp HTTP/1.1\r\nHost: x\r\nContent-Length: 16000000\r\n\r\n{"))
	mustDo(t, err)

	permit := flooder.Permit("bank", "rates", `{"hold":true}`)
	var held []<-chan meshtest.Answer
	for range limit {
		held = append(held, b.heldCall(t, func() meshtest.Answer { return flooder.Present(permit) }))
	}
	for range 100 {
		flooder.Present(permit).MustBe(t, wire.RateLimited)
	}
	other.Call("bank/note", `{}`).MustBeOK(t)
	b.server.Release()
	for _, answer := range held {
		(<-answer).MustBeOK(t)
	}
	flooder.Present(flooder.Permit("bank", "rates", `{}`)).MustBeOK(t)
}

func TestRequestsPastTheLimitsAreRefusedAtEveryDoor(t *testing.T) {
	t.Parallel()
	b := startBank(t)
	agent, direct := b.Egress("agent"), b.Enrol("agent")
	huge := `{"a":"` + strings.Repeat("x", mcp.MaxRequest) + `"}`
	deep := strings.Repeat(`{"a":`, 200) + "1" + strings.Repeat("}", 200)
	permit := direct.Permit("bank", "rates", `{}`)
	for _, arguments := range []string{huge, deep} {
		agent.Call("bank/rates", arguments).MustBe(t, wire.TooLarge)
		permit.Body = meshtest.NewCall("rates", arguments).Body
		direct.Present(permit).MustBe(t, wire.TooLarge)
	}
	direct.Ask(wire.PathDiscover, wire.DiscoverRequest{Intent: strings.Repeat("x", 100<<10)}).MustBe(t, wire.TooLarge)
	if calls := b.server.Calls(); len(calls) > 0 {
		t.Errorf("the server got %d calls", len(calls))
	}
}
