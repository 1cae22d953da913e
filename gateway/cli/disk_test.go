//go:build netns

package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// smallDisk returns a state folder that is a disk of its own.
func smallDisk(t *testing.T, mib int) config.Home {
	home := TempHome(t)
	Check(t, unix.Mount("none", string(home), "tmpfs", 0, fmt.Sprintf("size=%dm,mode=700", mib)))
	t.Cleanup(func() { _ = unix.Unmount(string(home), unix.MNT_DETACH) })
	return home
}

// fillDisk fills a disk of 8 MiB to its last byte with the file "filler".
func fillDisk(t *testing.T, home config.Home) {
	Equal(t, "the disk is full", errors.Is(os.WriteFile(home.Path("filler"), make([]byte, 8<<20), 0o600), syscall.ENOSPC), true)
}

func TestNetnsDiskTrouble(t *testing.T) {
	home := smallDisk(t, 8)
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
		n.Refused("UNAVAILABLE", "voicewake.set", Object{"triggers": []string{}})
		n.Refused("UNAVAILABLE", "chat.send", Object{"sessionKey": "main", "message": "hi", "idempotencyKey": "1"})
		n.Enter("pi", token)
	}
	stop := func() {
		Check(t, b.Process.Signal(syscall.SIGTERM))
		Check(t, b.Wait())
	}

	fillDisk(t, home)
	serves(b.Operator, false)
	Check(t, os.Remove(home.Path("filler")))
	serves(b.Operator, true)

	stop()
	fillDisk(t, home)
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

func TestNetnsDiskKeepsItsReserve(t *testing.T) {
	const size, reserve = 60 << 20, 60 << 20 / 8 // That of a small disk is an eighth.
	home := smallDisk(t, size>>20)
	Check(t, os.WriteFile(home.ConfigFile(), []byte(`{agent: {provider: "command", command: ["echo", "a reply"]}}`), 0o600))
	b := serveBinary(t, home, "")
	hoarder, other := b.Connect("hoarder"), b.Connect("other")
	long := strings.Repeat("x", 490_000)
	// hoard injects until it is refused, and returns how many bytes were taken.
	hoard := func(n *Node, session string) (stored int) {
		n.Say(session, "hello")
		for params := (Object{"sessionKey": session, "message": long}); ; stored += len(long) {
			if response := n.Request("chat.inject", params); response["ok"] != true {
				Contains(t, response.Text("error.message"), "limits.reserveMiB")
				var disk unix.Statfs_t
				Check(t, unix.Statfs(string(home), &disk))
				free := int(disk.Bavail) * int(disk.Bsize)
				t.Logf("%s was refused after %d MiB, with %d MiB free", session, stored>>20, free>>20)
				Equal(t, "the reserve is free", free >= reserve, true)
				return stored
			}
		}
	}

	stored := hoard(hoarder, "node-hoarder")
	Equal(t, "the node had a good part of the disk", stored > size/3, true)
	Contains(t, JSON(Do(b.Gateway, api.ListEvents, api.EventsParams{Node: "hoarder"})), "limits.reserveMiB")
	Equal(t, "another node's turn", other.Say("node-other", "hello").Text("state"), "final")

	Equal(t, "the warnings", Do(b.Gateway, api.Revoke, api.NodeParams{Node: "hoarder"}).Warnings, nil)
	awaitClosed(hoarder)
	archived := Do(b.Gateway, api.ListSessions, api.SessionsParams{Archived: true}).Sessions
	i := slices.IndexFunc(archived, func(s api.Session) bool { return strings.Contains(s.DisplayName, "node-hoarder") })
	Equal(t, "its session is among "+JSON(archived), i >= 0, true)
	Do(b.Gateway, api.DeleteSession, api.DeleteParams{SessionParams: api.SessionParams{Key: archived[i].Key}, Erase: true})
	Equal(t, "erasing has made room", hoard(other, "node-other") > stored/2, true)
}

func TestNetnsDiskTooFullToStoreARevocation(t *testing.T) {
	home := smallDisk(t, 8)
	b := serveBinary(t, home, "")
	token := b.Add("stolen")
	n := b.Dial().Enter("stolen", token)
	isRefused := func() {
		t.Helper()
		Equal(t, "the welcome", converse(b.Dial(), Object{"type": "hello", "nodeId": "stolen", "token": token}, "hello-ok"), nil)
	}
	fillDisk(t, home)
	var err error
	for i := 0; i < 20 && err == nil; i++ { // The log's last page may have some room.
		_, err = Try(b.Gateway, api.Rename, api.RenameParams{Node: "stolen", Name: fmt.Sprint(i)})
	}
	Fails(t, err, "cannot write the database")

	revoke := exec.Command("nodegate", "nodes", "revoke", "--node", "stolen", "--json")
	revoke.Env = b.Env
	output, err := revoke.CombinedOutput()
	Contains(t, string(output), "has taken effect, but could not be stored")
	Check(t, err)
	awaitClosed(n)
	isRefused()

	// With room again it is stored, and outlives a restart.
	Check(t, os.Remove(home.Path("filler")))
	Check(t, b.Process.Signal(syscall.SIGTERM))
	Check(t, b.Wait())
	b = serveBinary(t, home, "")
	isRefused()
}

// awaitClosed expects the end of a connection, after whatever frames.
func awaitClosed(n *Node) {
	n.T.Helper()
	var err error
	for err == nil {
		_, err = n.Read()
	}
	if !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) {
		n.T.Fatalf("got %v; want the connection closed", err)
	}
}
