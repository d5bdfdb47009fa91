//go:build interop

package store

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"irca/internal/postgres/pgtest"
	"irca/internal/wire"
)

// A turnCounter counts how often a connection goes from answers back to questions.
type turnCounter struct {
	net.Conn
	answered atomic.Bool
	turns    *atomic.Int64
}

func (c *turnCounter) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.answered.Store(true)
	return n, err
}

func (c *turnCounter) Write(p []byte) (int, error) {
	if c.answered.Swap(false) {
		c.turns.Add(1)
	}
	return c.Conn.Write(p)
}

func TestLargeWorkTakesFewRoundTrips(t *testing.T) {
	server, relay := pgtest.Start(t), must(net.Listen("tcp", "127.0.0.1:0"))
	defer relay.Close()
	var turns atomic.Int64
	go func() {
		for client, err := relay.Accept(); err == nil; client, err = relay.Accept() {
			database := &turnCounter{Conn: must(net.Dial("tcp", server.Address)), turns: &turns}
			go func() { _, _ = io.Copy(client, database); client.Close() }()
			go func() { _, _ = io.Copy(database, client); database.Close() }()
		}
	}()
	const size = 5000
	url := server.NewDatabase(t)
	s := openShared(t, strings.Replace(url, server.Address, relay.Addr().String(), 1), oldKey)
	check(t, s.Create([]byte("policy"), []byte("keys")))
	pgtest.Exec(t, url, fmt.Sprintf(`INSERT INTO instances SELECT n, 'node' || n, 'key' FROM generate_series(1, %d) n`, size))

	var (
		first, second = map[string]string{}, map[string]string{}
		definitions   = map[string]Definition{}
		denials       []Denial
		lifted        []wire.Denial
		reviews       []Review
	)
	for i := range size {
		name := fmt.Sprint(i)
		first[name], second[fmt.Sprint(i+size/2)], definitions[name] = "a", string("ab"[i%2]), Definition{"a", []byte("{}")}
		lifted = append(lifted, wire.Denial{Kind: wire.KindRole, Name: name})
		denials, reviews = append(denials, Denial{Denial: lifted[i]}), append(reviews, Review{"node1", name, "a", true, now})
	}
	few := func(work string, err error) {
		t.Helper()
		if took := turns.Swap(0); err != nil || took > size/20 {
			t.Errorf("%s took %d round trips: %v", work, took, err)
		}
	}
	few("pinning", s.Pin("node1", first))
	few("a new catalogue", s.Register("node1", "1", nil, first, second))
	few("keeping definitions", s.KeepAccepted("node1", definitions))
	few("a revision", s.Change(func(c Change) error {
		return errors.Join(c.Deny(denials...), c.Allow(lifted[1:]...), c.AddReviews(reviews...), c.DropReviews(reviews[1:]...))
	}))
	news, err := s.News("gateway", Cursor{})
	few("reading all news", err)
	if last := news.Nodes[size-1]; last.Name != "node1" || !maps.Equal(last.Pins, second) || len(last.Instances) != 1 || len(news.Nodes[0].Instances) != 1 {
		t.Errorf("the last news is of %s, with %d pins and %d instances", last.Name, len(last.Pins), len(last.Instances))
	}
	if mesh := must(s.Mesh(0)); len(mesh.Denials) != 1 || len(mesh.Reviews) != 1 {
		t.Errorf("%d denials and %d reviews are left", len(mesh.Denials), len(mesh.Reviews))
	}
}
