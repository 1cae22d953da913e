package nodecli

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyTheServicesRunLevelLinksAreRemoved(t *testing.T) {
	etc := t.TempDir()
	stays := map[string]bool{"rc2.d/S50nodegate": false, "rc0.d/K02nodegate": false, "rc2.d/S50nodegate-node": true}
	for name := range stays {
		link := filepath.Join(etc, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(link), 0o700), os.WriteFile(link, nil, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	if err := removeRunLevelLinks(etc, "nodegate"); err != nil {
		t.Fatal(err)
	}
	for name, want := range stays {
		if _, err := os.Lstat(filepath.Join(etc, name)); (err == nil) != want {
			t.Errorf("%s: %v", name, err)
		}
	}
}
