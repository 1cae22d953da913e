//go:build unix

package filecopy

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// enterTree makes a tree whose files hold their own paths, and changes into it.
func enterTree(t *testing.T) (top string) {
	top = followLinks(t.TempDir())
	t.Chdir(top)
	for _, path := range []string{
		"outside/f", "home-2/f", "home/f", "home/sub/f", "home/ro/f", "home/ro/rw/f",
		"home/state/node.json", "home/state/tls/f", "home/state/commands/f",
	} {
		Check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		Check(t, os.WriteFile(path, []byte(path), 0o600))
	}
	for name, target := range map[string]string{
		"out": "../outside", "out-file": top + "/outside/f", "in": top + "/home/sub", "to-state": "state/tls",
		"to-ro": "ro/f", "dangling": "../outside/new", "loop": "loop", "state/commands/up": "../node.json",
	} {
		Check(t, os.Symlink(target, "home/"+name))
	}
	Check(t, os.Link("home/state/node.json", "home/hard"))
	Check(t, syscall.Mkfifo("home/fifo", 0o600))
	return top
}

func allow(t *testing.T, values ...string) *Folders {
	folders, err := NewFolders(values, "home/state", "home/state/commands")
	Check(t, err)
	return folders
}

// read returns a file's content, or the error.
func read(folders *Folders, path string) string {
	file, err := folders.Open(path)
	if err != nil {
		return err.Error()
	}
	defer file.Close()
	content, _ := io.ReadAll(file)
	return "read " + string(content)
}

// write returns where a file went, or the error.
func write(folders *Folders, path, name string) string {
	place, err := folders.Destination(path, name)
	if err != nil {
		return err.Error()
	}
	defer place.Folder.Close()
	if err := Write(place.Folder, place.Name, []byte("new"), 0o600); err != nil {
		return err.Error()
	}
	return "wrote " + place.Path()
}

func TestPathsStayWithinTheFolders(t *testing.T) {
	const outside, closed, readOnly = "outside the node's --allow-files", "always closed", "read-only"
	for _, c := range []struct{ path, read, write string }{
		{"f", "read home/f", "wrote TOP/home/f"},
		{"TOP/home/sub/../f", "read home/f", "wrote TOP/home/f"},
		{"in/f", "read home/sub/f", "wrote TOP/home/sub/f"},
		{"", "is a folder", "wrote TOP/home/name"},
		{"sub", "is a folder", "wrote TOP/home/sub/name"},
		{"new/", "no such file", `no folder "TOP/home/new"`},
		{"new/f", "no folder", `no folder "TOP/home/new"`},
		{"f/f", "not a folder", "not a folder"},
		{"fifo", "not a regular file", "not a regular file"},
		{"fifo/f", "not a folder", "not a folder"},
		{"..", outside, outside},
		{"../outside/f", outside, outside},
		{"../outside/missing/f", outside, outside},
		{"TOP/home-2/f", outside, outside},
		{"out/f", outside, outside},
		{"out-file", outside, outside},
		{"dangling", "link", "link"},
		{"loop/f", "link", "link"},
		{"ro/f", "read home/ro/f", readOnly},
		{"ro", "is a folder", readOnly},
		{"to-ro", "read home/ro/f", readOnly},
		{"ro/rw/f", "read home/ro/rw/f", "wrote TOP/home/ro/rw/f"},
		{"state", closed, closed},
		{"sub/..//state/./node.json", closed, closed},
		{"state/missing/f", closed, closed},
		{"state/commands/f", closed, closed},
		{"to-state/f", closed, closed},
		{"hard", closed, closed},
	} {
		t.Run(c.path, func(t *testing.T) {
			whole := strings.NewReplacer("TOP", enterTree(t)).Replace
			folders := allow(t, "home", "home/ro/rw", "home/ro:ro")
			Contains(t, read(folders, whole(c.path)), whole(c.read))
			Contains(t, write(folders, whole(c.path), "name"), whole(c.write))
		})
	}
}

func TestOnlyCommandsCanBeOpenedInTheStateFolder(t *testing.T) {
	top := enterTree(t)
	for _, value := range []string{"home/state", "home/to-state:ro", "home/state/commands/.."} {
		_, err := NewFolders([]string{value}, "home/state", "home/state/commands")
		Fails(t, err, "always closed")
	}
	for _, folders := range []*Folders{allow(t, "home/state/commands"), allow(t, "home/state/commands", "home")} {
		Equal(t, "a script", write(folders, ".", "lamp"), "wrote "+top+"/home/state/commands/lamp")
		Lacks(t, read(folders, "up")+read(folders, "../node.json")+write(folders, "..", "x"), "read ", "wrote ")
		for _, name := range []string{"", ".", "..", "../node.json", "a/b"} {
			Lacks(t, write(folders, ".", name), "wrote ")
			Contains(t, write(folders, top+"/outside", name), "outside the node's")
		}
	}
}

func TestSwappingAFolderForALinkLeadsNowhere(t *testing.T) {
	enterTree(t)
	folders := allow(t, "home", "home/ro:ro")
	var stop atomic.Bool
	var racer sync.WaitGroup
	racer.Go(func() {
		for i := 0; !stop.Load(); i++ {
			_ = os.Rename("home/sub", "home/aside")
			_ = os.Symlink([]string{"../outside", "state/tls", "state/commands"}[i%3], "home/sub")
			_ = os.Remove("home/sub")
			_ = os.Rename("home/aside", "home/sub")
		}
	})
	var seen strings.Builder
	for range 1500 {
		fmt.Fprintln(&seen, read(folders, "sub/f"))
		if place, err := folders.Destination("sub/new", ""); err == nil {
			_ = place.Folder.WriteFile(place.Name, nil, 0o600)
			place.Folder.Close()
		}
	}
	stop.Store(true)
	racer.Wait()
	Lacks(t, seen.String(), "read outside", "read home/state")
	Equal(t, "the file", read(folders, "sub/f"), "read home/sub/f")
	for _, dir := range []string{"outside", "home/state/tls", "home/state/commands"} {
		_, err := os.Stat(dir + "/new")
		Fails(t, err, "no such file")
	}
}

func TestOnlyPermissionBitsArrive(t *testing.T) {
	folder := emptyFolder(t)
	_, rest, _ := bytes.Cut(streamOf(t, nil), []byte("\n"))
	for _, mode := range []uint32{0o7751, uint32(fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky | 0o751)} {
		_, err := Receive(bytes.NewReader(fmt.Appendf(nil, `{"size":0,"mode":%d}`+"\n%s", mode, rest)), folder, "copy")
		Check(t, err)
		info, err := folder.Stat("copy")
		Check(t, err)
		Equal(t, "the mode", info.Mode(), 0o751)
	}
}
