package control

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"os"
	"testing"

	"github.com/nodegate/nodegate/gateway/config"
)

type writeHook func()

func (w writeHook) Write(p []byte) (int, error) {
	w()
	return len(p), nil
}

type countedDatabase struct{ snapshots *int }

func (countedDatabase) SnapshotSize(context.Context) (int64, error) { return 0, nil }

func (d countedDatabase) Snapshot(_ context.Context, path string) error {
	*d.snapshots++
	return os.WriteFile(path, []byte("a database"), 0o600)
}

func TestASecondBackupWaitsWhileTheFirstCopyIsRead(t *testing.T) {
	snapshots := 0
	c := New(Options{Home: config.Home(t.TempDir()), Database: countedDatabase{&snapshots}})
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	slowReader := writeHook(func() {
		if err := c.addDatabase(impatient, &stateArchive{tar: tar.NewWriter(io.Discard)}); !errors.Is(err, context.Canceled) {
			t.Errorf("the second backup did not wait: %v", err)
		}
	})
	if err := c.addDatabase(t.Context(), &stateArchive{tar: tar.NewWriter(slowReader)}); err != nil {
		t.Fatal(err)
	}
	if left, _ := os.ReadDir(string(c.Home)); snapshots != 1 || len(left) != 0 {
		t.Errorf("%d snapshots were made, and %v is left", snapshots, left)
	}
}
