package audit

import (
	"errors"
	"io"
	"os"
	"path/filepath"
)

// A file is what writing needs of *os.File.
type file interface {
	io.WriterAt
	io.Closer
	Truncate(size int64) error
	Sync() error
}

// A disk opens files for writing. Tests pass one whose files fail.
type disk func(path string, flag int) (file, error)

func realDisk(path string, flag int) (file, error) { return os.OpenFile(path, flag, 0o600) }

// makeDir creates dir durably.
func (d disk) makeDir(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return d.syncDir(filepath.Dir(filepath.Clean(dir)))
}

func (d disk) syncDir(dir string) error {
	f, err := d(dir, os.O_RDONLY)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// writeAt durably replaces all of a file from offset on with data.
func (d disk) writeAt(path string, flag int, offset int64, data []byte) error {
	f, err := d(path, os.O_WRONLY|flag)
	if err != nil {
		return err
	}
	if err = f.Truncate(offset); err == nil {
		_, err = f.WriteAt(data, offset)
	}
	if err == nil {
		err = f.Sync()
	}
	if err != nil {
		_ = f.Truncate(offset) // if this fails too, the next write does it
	}
	return errors.Join(err, f.Close())
}

// replace durably gives path the content data, all at once.
func (d disk) replace(path string, data []byte) error {
	temp := filepath.Join(filepath.Dir(path), "temp")
	if err := d.writeAt(temp, os.O_CREATE, 0, data); err != nil {
		return err
	}
	if err := os.Rename(temp, path); err != nil {
		return err
	}
	return d.syncDir(filepath.Dir(path))
}
