package gateway

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"irca/identity"
	"irca/internal/wire"
)

func TestLargeBodiesAreAdmittedBeforeTheyAreRead(t *testing.T) {
	r := newRig(t)
	bank := r.enroller("bank")
	check(t, bank.Enrol(t.Context()))
	// send returns the status of the first answer, which is 100 if the gateway waits for the body.
	send := func(path, framing, body string) (*tls.Conn, int) {
		conn, err := tls.Dial("tcp", r.address, bank.Source().ClientTLS(identity.OfKind(identity.Gateway)))
		check(t, err)
		t.Cleanup(func() { conn.Close() })
		_, err = io.WriteString(conn, "POST "+path+" HTTP/1.1\r\nHost: gateway\r\n"+framing+"\r\n\r\n"+body)
		check(t, err)
		resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
		check(t, err)
		defer resp.Body.Close()
		return conn, resp.StatusCode
	}
	const promise, chunked = "Expect: 100-continue\r\nContent-Length: 1000000", "Transfer-Encoding: chunked"
	inChunk := func(size int) string {
		return fmt.Sprintf("%x\r\n{%s}\r\n0\r\n\r\n", size, strings.Repeat(" ", size-2))
	}
	for _, tt := range []struct {
		path, framing, body string
		want                int
	}{
		{wire.PathChallenge, promise, "", http.StatusRequestEntityTooLarge},
		{wire.PathRevoke, promise, "", http.StatusForbidden},
		{wire.PathKeys, chunked, inChunk(maxRequest), http.StatusOK},
		{wire.PathKeys, chunked, inChunk(maxRequest + 1), http.StatusRequestEntityTooLarge},
	} {
		if _, got := send(tt.path, tt.framing, tt.body); got != tt.want {
			t.Errorf("%s with %q and %d bytes: got %d, want %d", tt.path, tt.framing, len(tt.body), got, tt.want)
		}
	}

	for range 2 * maxUploadsPerInstance {
		if _, got := send(wire.PathRegister, chunked, inChunk(2)); got != http.StatusBadRequest {
			t.Fatalf("an upload after others that are over: got %d", got)
		}
	}
	var conn *tls.Conn
	for range maxUploadsPerInstance {
		var got int
		if conn, got = send(wire.PathRegister, promise, ""); got != http.StatusContinue {
			t.Fatalf("an upload within the limit: got %d", got)
		}
	}
	if _, got := send(wire.PathRegister, promise, ""); got != http.StatusTooManyRequests {
		t.Errorf("an upload past the limit: got %d", got)
	}
	conn.Close()
	eventually(t, func() bool {
		_, got := send(wire.PathRegister, promise, "")
		return got == http.StatusContinue
	})
}

func TestAnswersAreDated(t *testing.T) {
	r := newRig(t)
	bank := r.enroller("bank")
	check(t, bank.Enrol(t.Context()))
	client := http.Client{Transport: &http.Transport{TLSClientConfig: bank.Source().ClientTLS(identity.OfKind(identity.Gateway))}}
	defer client.CloseIdleConnections()
	for _, path := range []string{wire.PathKeys, "/"} {
		before := time.Now().Truncate(time.Second)
		resp, err := client.Get("https://" + r.address + path)
		check(t, err)
		resp.Body.Close()
		if date, err := http.ParseTime(resp.Header.Get("Date")); err != nil || date.Before(before) || date.After(time.Now()) {
			t.Errorf("%s is dated %v: %v", path, date, err)
		}
	}
}
