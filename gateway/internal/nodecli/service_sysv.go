package nodecli

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/kardianos/service"
)

func usesSysV(managed service.Service) bool { return managed.Platform() == "unix-systemv" }

func lacksInitScript(managed service.Service) bool {
	_, err := os.Stat("/etc/init.d/" + managed.String())
	return errors.Is(err, fs.ErrNotExist)
}

// removeRunLevelLinks removes the links to an init script, which the library makes
// but does not remove.
func removeRunLevelLinks(etc, name string) error {
	links, err := filepath.Glob(filepath.Join(etc, "rc[0-6].d", "[SK][0-9][0-9]"+name))
	for _, link := range links {
		err = errors.Join(err, os.Remove(link))
	}
	return err
}
