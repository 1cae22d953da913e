//go:build unix

package unlinked

import (
	"errors"
	"os"
)

func create(dir string) (*os.File, error) {
	if file, err := createNameless(dir); err == nil {
		return file, nil
	}
	// Not every file system can do that. Here the file has a name for an instant,
	// while it is still empty.
	file, err := os.CreateTemp(dir, ".unlinked-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
