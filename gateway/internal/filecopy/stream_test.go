package filecopy

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/iotest"
	"time"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func fileWith(t testing.TB, content []byte) *os.File {
	file, err := os.Create(filepath.Join(t.TempDir(), "source"))
	Check(t, err)
	t.Cleanup(func() { file.Close() })
	_, err = file.Write(content)
	Check(t, err)
	return file
}

func streamOf(t testing.TB, content []byte) []byte {
	var stream bytes.Buffer
	_, err := Send(&stream, fileWith(t, content))
	Check(t, err)
	return stream.Bytes()
}

func emptyFolder(t testing.TB) *os.Root {
	folder, err := os.OpenRoot(t.TempDir())
	Check(t, err)
	t.Cleanup(func() { folder.Close() })
	return folder
}

func holdsOnly(t *testing.T, folder *os.Root, name string, content []byte) {
	t.Helper()
	entries, err := os.ReadDir(folder.Name())
	Check(t, err)
	got, err := folder.ReadFile(name)
	if err != nil || len(entries) != 1 || !bytes.Equal(got, content) {
		t.Fatalf("the folder holds %v, and %s has %d bytes, want %d (%v)", entries, name, len(got), len(content), err)
	}
}

func TestFileArrivesHoweverTheStreamIsCut(t *testing.T) {
	folder := emptyFolder(t)
	for _, size := range []int{0, 1, 300, pieceSize, writeBackSize + 1} {
		content := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(content)
		stream := streamOf(t, content)
		readers := []io.Reader{bytes.NewReader(stream), iotest.HalfReader(bytes.NewReader(stream))}
		if size < pieceSize {
			sender, err := NewSender(fileWith(t, content))
			Check(t, err)
			readers = append(readers, iotest.OneByteReader(sender))
		}
		for _, reader := range readers {
			got, err := Receive(reader, folder, "copy")
			Check(t, err)
			Equal(t, "the size", got, int64(size))
			holdsOnly(t, folder, "copy", content)
		}
	}
}

func TestBadStreamLeavesTheOldFile(t *testing.T) {
	folder, stream := emptyFolder(t), streamOf(t, []byte("the new content"))
	Check(t, folder.WriteFile("copy", []byte("old"), 0o600))
	bad := [][]byte{append(slices.Clone(stream), 0), []byte("{}\n12345678"), []byte(`{"size":9223372036854775807}` + "\n"), make([]byte, 2*maxHeader)}
	for i := range stream {
		bad = append(bad, stream[:i])
		if i > bytes.IndexByte(stream, '\n') {
			damaged := slices.Clone(stream)
			damaged[i] ^= 1
			bad = append(bad, damaged)
		}
	}
	for _, stream := range bad {
		_, err := Receive(bytes.NewReader(stream), folder, "copy")
		Fails(t, err)
		holdsOnly(t, folder, "copy", []byte("old"))
	}
}

func TestFileThatChangesIsNotSent(t *testing.T) {
	for _, change := range []func(*os.File) error{
		func(file *os.File) error { return file.Truncate(500) },
		func(file *os.File) error { return file.Truncate(5000) },
		func(file *os.File) error { return os.Chtimes(file.Name(), time.Time{}, time.Now().Add(time.Hour)) },
	} {
		file := fileWith(t, make([]byte, 1000))
		sender, err := NewSender(file)
		Check(t, err)
		_, err = io.CopyN(io.Discard, sender, 100)
		Check(t, err)
		Check(t, change(file))
		_, err = sender.WriteTo(io.Discard)
		Fails(t, err, "changed")
	}
}

func BenchmarkCopy(b *testing.B) {
	const size = 256 << 20
	file, folder := fileWith(b, make([]byte, size)), emptyFolder(b)
	b.SetBytes(size)
	for b.Loop() {
		sender, err := NewSender(file)
		Check(b, err)
		_, err = Receive(sender, folder, "copy")
		Check(b, err)
	}
}
