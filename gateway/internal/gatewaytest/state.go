package gatewaytest

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodegate/nodegate/gateway/config"
)

// UnpackHome returns a new state folder with the files of one folder in a .tar.gz.
func UnpackHome(t testing.TB, archive, folder string) config.Home {
	t.Helper()
	packed, err := os.Open(archive)
	Check(t, err)
	defer packed.Close()
	unzipped, err := gzip.NewReader(packed)
	Check(t, err)

	home := TempHome(t)
	entries := tar.NewReader(unzipped)
	for {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return home
		}
		Check(t, err)
		name, inFolder := strings.CutPrefix(entry.Name, folder+"/")
		if !inFolder || entry.Typeflag != tar.TypeReg {
			continue
		}
		content, err := io.ReadAll(entries)
		Check(t, err)
		path := home.Path(name)
		Check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		Check(t, os.WriteFile(path, content, entry.FileInfo().Mode()))
	}
}

// StartIn starts a gateway in a state folder that exists, with the settings of
// its config.json, but on loopback and free ports.
func StartIn(t testing.TB, home config.Home) *Gateway {
	t.Helper()
	settings, err := config.Load(home, nil)
	Check(t, err)
	settings.Bridge.Bind = config.Bind{config.BindLoopback}
	settings.Bridge.Port, settings.Control.Port, settings.CanvasHost.Port = 0, 0, 0
	settings.Discovery.MDNS.Enabled = false
	return Start(t, func(c *config.Config) { *c = settings })
}
