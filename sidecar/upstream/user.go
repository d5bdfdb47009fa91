package upstream

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"strconv"
	"strings"
	"syscall"
)

// A User is an account, other than root, as which a stdio server runs. The
// server gets its one group, and none of the sidecar's.
type User struct {
	credential syscall.Credential
	name, home string
}

// LookupUser takes NAME, UID or UID:GID. The last needs no entry in the system's list of users.
func LookupUser(spec string) (*User, error) {
	name, gid, hasGroup := strings.Cut(spec, ":")
	account, err := user.Lookup(name)
	if err != nil {
		account, err = user.LookupId(name)
	}
	if err != nil {
		account = &user.User{Uid: name, Username: name, HomeDir: "/"}
	}
	if !hasGroup {
		gid = account.Gid
	}
	u, userErr := strconv.ParseUint(account.Uid, 10, 32)
	g, groupErr := strconv.ParseUint(gid, 10, 32)
	switch {
	case userErr != nil || groupErr != nil:
		return nil, fmt.Errorf("there is no user %q: give an existing user's name, or UID:GID in numbers", spec)
	case u == 0:
		return nil, errors.New("root could read the sidecar's key: name another user")
	case os.Geteuid() != 0:
		return nil, errors.New("only root can start a process as another user: run the sidecar as root, or the server in a container of its own")
	}
	return &User{syscall.Credential{Uid: uint32(u), Gid: uint32(g)}, account.Username, account.HomeDir}, nil
}

// Environ returns the variables that tell a program whose it is.
func (u *User) Environ() []string {
	return []string{"HOME=" + u.home, "LOGNAME=" + u.name, "USER=" + u.name}
}

// KeptOutOf returns an error if the user could look into dir. One that does not
// exist yet passes, since the sidecar creates it for itself alone.
func (u *User) KeptOutOf(dir string) error {
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Sys().(*syscall.Stat_t).Uid == u.credential.Uid:
		return fmt.Errorf("%s belongs to the server's user, who could read the sidecar's key: run `chown -R root %[1]s`", dir)
	case info.Mode().Perm()&0o077 != 0:
		return fmt.Errorf("%s is open to other users than its owner: run `chmod 700 %[1]s`", dir)
	}
	return nil
}
