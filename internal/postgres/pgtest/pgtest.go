// Package pgtest runs a real PostgreSQL on loopback for tests.
package pgtest

import (
	"context"
	"crypto/rand"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// Password is that of the user in every URL.
const Password = "the-password-of-the-tests"

// A Server runs until its test ends.
type Server struct {
	Address string // host:port
	PID     int    // of the parent of its processes
}

// Start creates a cluster in a temporary directory, and starts it with any further flags. Unless they say otherwise, it never syncs.
func Start(t testing.TB, flags ...string) *Server {
	t.Helper()
	dir := t.TempDir()
	data, passwordFile := filepath.Join(dir, "data"), filepath.Join(dir, "password")
	check(t, os.WriteFile(passwordFile, []byte(Password), 0o600))
	initdb := command(t, "initdb", "--pgdata", data, "--username=irca", "--pwfile", passwordFile, "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync")
	if out, err := initdb.CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	s := &Server{Address: free.Addr().String()}
	check(t, free.Close())
	host, port, _ := net.SplitHostPort(s.Address)
	var log strings.Builder
	server := command(t, "postgres", append([]string{"-D", data, "-h", host, "-p", port, "-k", "", "-F", "-N", "300"}, flags...)...)
	server.Stderr = &log
	check(t, server.Start())
	s.PID = server.Process.Pid
	t.Cleanup(func() {
		_ = server.Process.Signal(syscall.SIGQUIT) // it may have failed to start
		if _ = server.Wait(); t.Failed() {
			t.Logf("postgres:\n%s", log.String()[max(0, log.Len()-4<<10):])
		}
	})
	for giveUp := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		conn, err := pgx.Connect(t.Context(), s.url("postgres"))
		if err == nil {
			check(t, conn.Close(t.Context()))
			return s
		} else if time.Now().After(giveUp) {
			t.Fatal(err)
		}
	}
}

// command finds one of PostgreSQL's programs. They refuse root, who therefore gets another id in a user namespace.
func command(t testing.TB, name string, args ...string) *exec.Cmd {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		dir, err := exec.Command("pg_config", "--bindir").Output()
		if err != nil {
			t.Fatalf("install PostgreSQL, with %s or pg_config on PATH: %v", name, err)
		}
		path = filepath.Join(strings.TrimSpace(string(dir)), name)
	}
	if os.Geteuid() == 0 {
		return exec.Command("unshare", append([]string{"--map-user=nobody", path}, args...)...)
	}
	return exec.Command(path, args...)
}

func (s *Server) url(database string) string {
	return "postgres://irca:" + Password + "@" + s.Address + "/" + database + "?sslmode=disable"
}

// NewDatabase returns the URL of an empty database.
func (s *Server) NewDatabase(t testing.TB) string {
	t.Helper()
	name := "db" + strings.ToLower(rand.Text())
	Exec(t, s.url("postgres"), "CREATE DATABASE "+name)
	return s.url(name)
}

// Exec runs statements, which have to succeed.
func Exec(t testing.TB, url, statements string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	check(t, err)
	defer conn.Close(context.Background())
	_, err = conn.Exec(t.Context(), statements)
	check(t, err)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
