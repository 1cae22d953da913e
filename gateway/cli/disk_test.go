//go:build netns

package cli

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestNetnsDiskTrouble(t *testing.T) {
	home := TempHome(t)
	Check(t, unix.Mount("none", string(home), "tmpfs", 0, "size=8m,mode=700"))
	t.Cleanup(func() { _ = unix.Unmount(string(home), unix.MNT_DETACH) })
	b := serveBinary(t, home, "")
	token, jwt := b.Add("pi", "light"), b.Token("script", "execute", "admin")

	serves := func(operator *api.Client, changes bool) {
		t.Helper()
		g := &Gateway{T: t, Operator: operator, Address: b.Address}
		n := g.Dial().Enter("pi", token)
		wait := g.Invoke(api.InvokeParams{Node: "pi", Command: "light"})
		n.Answer(n.Expect("invoke"), "1")
		_, err := wait()
		Check(t, err)
		for i := 0; i < 20 && err == nil; i++ { // The log's last page may have some room.
			_, err = Try(g, api.Rename, api.RenameParams{Node: "pi", Name: fmt.Sprint(i)})
		}
		if changes {
			Check(t, err)
			return
		}
		Fails(t, err, "nothing was changed: cannot write the database")
		n.Refused("UNAVAILABLE", "voicewake.set", nil)
		n.Refused("UNAVAILABLE", "chat.send", Object{"sessionKey": "main", "message": "hi", "idempotencyKey": "1"})
		n.Enter("pi", token)
	}
	fill := func() {
		Equal(t, "the disk is full", errors.Is(os.WriteFile(home.Path("filler"), make([]byte, 8<<20), 0o600), syscall.ENOSPC), true)
	}
	stop := func() {
		Check(t, b.Process.Signal(syscall.SIGTERM))
		Check(t, b.Wait())
	}

	fill()
	serves(b.Operator, false)
	Check(t, os.Remove(home.Path("filler")))
	serves(b.Operator, true)

	stop()
	fill()
	b = serveBinary(t, home, "")
	serves(b.Operator, false)
	Check(t, os.Remove(home.Path("filler")))
	serves(b.Operator, true)

	stop()
	Check(t, unix.Mount("none", string(home), "", unix.MS_REMOUNT|unix.MS_RDONLY, ""))
	start(t, exec.Command("nodegate", "serve", "--home", string(home), "--bind", "loopback")).await("is listening")
	b.Address = "127.0.0.1:18790"
	remote, err := api.Remote("http://127.0.0.1:18788", jwt, "")
	Check(t, err)
	serves(remote, false)
}
