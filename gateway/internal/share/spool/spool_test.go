package spool_test

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/share"
	"github.com/nodegate/nodegate/gateway/internal/share/spool"
)

func spaceIn(dir string) *spool.Space { return spool.New(dir, share.NewDisk(dir)) }

func TestBytesAreTheSameWhereverTheyAreKept(t *testing.T) {
	noise := make([]byte, 5<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	dir := t.TempDir()
	for _, space := range []*spool.Space{spaceIn(dir), spaceIn(filepath.Join(dir, "missing"))} {
		for _, size := range []int{0, 1, 32 << 10, 2 << 20, 2<<20 + 1, len(noise)} {
			buffer := space.Buffer("a")
			for piece := range slices.Chunk(noise[:size], 50_001) {
				_, err := buffer.Write(piece)
				Check(t, err)
			}
			for range 2 {
				got, err := io.ReadAll(buffer.Reader())
				Check(t, err)
				Equal(t, "the bytes are the same", bytes.Equal(got, noise[:size]), true)
			}
			names, err := os.ReadDir(dir)
			Check(t, err)
			Equal(t, "files with a name", len(names), 0)
			buffer.Close()
			buffer.Close()
			Equal(t, "room in use", space.Used(), 0)
		}
	}
}

func TestWithoutADiskOnePeerCannotTakeAllMemory(t *testing.T) {
	space, piece := spaceIn(filepath.Join(t.TempDir(), "missing")), make([]byte, 1<<20)
	greedy, other := space.Buffer("greedy"), space.Buffer("other")
	defer greedy.Close()
	defer other.Close()
	for greedy.Err() == nil {
		_, _ = greedy.Write(piece)
	}
	Fails(t, greedy.Err(), "limits.reserveMiB")
	Equal(t, "MiB that one peer gets", greedy.Size()>>20, 162)
	for range 20 {
		_, err := other.Write(piece)
		Check(t, err)
	}
}
