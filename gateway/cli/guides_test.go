//go:build netns

package cli

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// withGateway returns a house in which only the first guide's gateway runs.
func withGateway(t *testing.T) (h *house, gateway *computer) {
	h = newHouse(t)
	gateway = h.add("gateway", "gateway", "192.168.1.5")
	h.open("pi.md").followUntil("## Pair the Pi")
	return h, gateway
}

// withPorch returns a house in which the whole first guide has been followed.
func withPorch(t *testing.T) (h *house, gateway, pi *computer) {
	h = newHouse(t)
	gateway, pi = h.add("gateway", "gateway", "192.168.1.5"), h.add("pi", "porch", "192.168.1.20")
	h.open("pi.md").followToTheEnd()
	return h, gateway, pi
}

const temperatures = "nodegate readings --node porch --name temperature --since 1h"

func TestGuidePi(t *testing.T) {
	h, gateway, pi := withPorch(t)
	Equal(t, "the photo", gateway.read("porch.jpg"), Photo(64, 48))

	gateway.cutPower()
	pi.cutPower()
	gateway = h.boot(gateway.card, "gateway", "192.168.1.5")
	h.boot(pi.card, "porch", "192.168.1.20")
	gateway.awaitCount(temperatures+" || true", "21.5", 2)
}

// notifications stands in for an ntfy server. Each holds a post's path, title and body.
type notifications chan []any

func startNtfy(h *house) notifications {
	posts := make(notifications, 16)
	listener, err := socketOn(h.add("ntfy", "ntfy", "192.168.1.9"), net.Listen, ":80")
	Check(h.t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // A short one fails the comparison.
		posts <- []any{r.URL.Path, r.Header.Get("Title"), body}
	})}}
	server.Start()
	h.t.Cleanup(server.Close)
	return posts
}

func (posts notifications) expectPhoto(t *testing.T) {
	t.Helper()
	select {
	case post := <-posts:
		Equal(t, "the notification", post, []any{"/door", "Somebody is at the door", Photo(64, 48)})
	case <-time.After(Patience):
		t.Fatal("no notification came")
	}
}

func (c *computer) pressTheButton() { c.run("touch /run/pressed") }

func followTheDoorbell(h *house) notifications {
	posts, g := startNtfy(h), h.open("doorbell.md")
	g.followUntil("Press the button")
	posts.expectPhoto(h.t)
	h.computers["pi"].pressTheButton()
	posts.expectPhoto(h.t)
	g.followToTheEnd()
	return posts
}

func TestGuideDoorbell(t *testing.T) {
	h, _, _ := withPorch(t)
	Equal(t, "further notifications", len(followTheDoorbell(h)), 0)
}

func TestGuideTwentyPis(t *testing.T) {
	h, gateway := withGateway(t)
	original, g := h.add("pi", "raspberrypi", "192.168.1.20"), h.open("twenty-pis.md")
	g.followUntil("Start the twenty Pis")
	original.cutPower()
	var pis []*computer
	for i := range 20 {
		card := t.TempDir()
		h.lan.sh(fmt.Sprintf("cp -a %q/. %q", original.card, card))
		pis = append(pis, h.boot(card, "raspberrypi", fmt.Sprint("192.168.1.", 100+i)))
	}
	gateway.awaitCount("nodegate nodes status --tag pis", "\tconnected\t", 20)
	g.followToTheEnd()
	Equal(t, "the answers of uname", strings.Count(h.printed, ": Linux\n"), 20)
	for _, pi := range pis {
		Equal(t, "the script", pi.read(".nodegate/commands/disk-used"), gateway.read("disk-used"))
	}
	Contains(t, gateway.run("nodegate nodes invites"), "No invite is open")

	pis[0].cutPower()
	gateway.awaitCount("nodegate nodes status --tag pis", "\tconnected\t", 19)
	Contains(t, gateway.run("nodegate nodes run --node @pis -- uname || echo status $?"), "1 of 20 nodes failed", "offline", "status 1")
}

func TestGuidePhone(t *testing.T) {
	for name, newPhone := range map[string]func(*Gateway, string) *Phone{"iPhone": NewIPhone, "Android": NewAndroid} {
		t.Run(name, func(t *testing.T) {
			h, gateway := withGateway(t)
			g := h.open("phone.md")
			g.followUntil("Scan the code")
			text, err := base64.RawURLEncoding.DecodeString(h.lastPrinted(`\n(eyJ\S+)\n`))
			Check(t, err)
			code := Object{"": string(text)}.Inner("")
			address := h.add("phone", "phone", "192.168.1.30").forward(strings.TrimPrefix(code.Text("url"), "wss://"))
			phone := newPhone(&Gateway{T: t, Address: address}, name).SetUp(Object{"bootstrapToken": code["bootstrapToken"]})

			g.followUntil("Keep the app in front")
			answered := make(chan struct{})
			go func() {
				defer close(answered)
				phone.Node.Answer(phone.AwaitInvoke(), Object{"payloadJSON": JSON(Object{"format": "jpg", "base64": Base64(Photo(48, 64))})})
			}()
			t.Cleanup(func() { <-answered })
			g.followUntil(`Write "Hello" in the app's chat, and it answers "You said: Hello"`)
			<-answered
			Equal(t, "the photo", gateway.read("photo.jpg"), Photo(48, 64))

			phone.Send("first", "Hello")
			Equal(t, "the reply", strings.TrimSpace(phone.Hear("first", "final").Text), "You said: Hello")
			g.followToTheEnd()
			for _, socket := range []*Socket{phone.Node, phone.Operator} {
				if socket.AwaitClose() < 0 {
					t.Error("the gateway did not close a socket of the revoked phone")
				}
			}
		})
	}
}

func TestGuideMicrocontroller(t *testing.T) {
	h, _ := withGateway(t)
	laptop, g := h.add("laptop", "laptop", "192.168.1.40"), h.open("microcontroller.md")
	Check(t, os.CopyFS(laptop.card+"/board", os.DirFS("../testdata/micropython")))
	g.followUntil("save [`main.py`](main.py)")
	laptop.save("main.py", read(t, "docs/guides/main.py"))
	g.followToTheEnd()
	Contains(t, laptop.run("cat /run/card/board.log"), "The pin is 1")
}

func TestGuideAgent(t *testing.T) {
	h, gateway, _ := withPorch(t)
	laptop, g := h.add("laptop", "laptop", "192.168.1.40"), h.open("agent.md")
	g.followUntil("Move `agent.token`")
	Check(t, os.Rename(gateway.homePath("agent.token"), laptop.homePath("agent.token")))
	g.followUntil("Ask the agent")
	gateway.awaitCount("nodegate nodes status", "\tconnected\t", 1)

	client := mcp.NewClient(&mcp.Implementation{Name: "agent", Version: "1"}, nil)
	session, err := client.Connect(t.Context(), &mcp.CommandTransport{Command: laptop.asUser("sh", "mcp-server")}, nil)
	Check(t, err)
	defer session.Close()
	use := func(tool string, arguments Object) string {
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
		Check(t, err)
		return JSON(result)
	}
	Contains(t, use("get_readings", Object{"node": "porch"}), "temperature", "21.5")
	Contains(t, use("take_photo", Object{"node": "porch"}), `"type":"image"`, "image/jpeg")
	Contains(t, use("invoke", Object{"node": "porch", "command": "device.info"}), `"isError":true`, "outside what this caller is allowed")
	g.followToTheEnd()
	Contains(t, use("take_photo", Object{"node": "porch"}), `"isError":true`, "revoked")
}

func TestGuideHomeAssistant(t *testing.T) {
	h, _, _ := withPorch(t)
	broker := h.add("broker", "homeassistant", "192.168.1.10")
	broker.save("mosquitto.conf", "listener 1883\npassword_file passwords\n")
	broker.run("mosquitto_passwd -b -c passwords nodegate your-password; mosquitto -c mosquitto.conf >/run/card/mosquitto.log 2>&1 &")
	broker.awaitCount("cat /run/card/mosquitto.log || true", " running", 1)
	h.open("home-assistant.md").followToTheEnd()
}

// firstRelease stands in for the program that wrote state-1.tar.gz. As a gateway it leaves its
// database alone, and as a node host it is today's.
const firstRelease = `#!/bin/sh
if [ "$1" = node ]; then exec nodegate-node "$@"; fi
exec sleep 3600
`

// runFirstRelease gives a computer one folder of that release's state, and starts the service on it.
func (c *computer) runFirstRelease(folder, unit, arguments string) {
	state, err := filepath.Abs("../testdata/state-1.tar.gz")
	Check(c.t, err)
	c.save("first-release", firstRelease)
	c.save(".config/systemd/user/"+unit+".service", "ExecStart=/run/card/bin/nodegate "+arguments+"\n")
	c.run(fmt.Sprintf(`
		tar -xzf - --no-same-owner %[2]s <%[1]q; mv %[2]s .nodegate
		install first-release /run/card/bin/nodegate; systemctl --user start %[3]s
		cp /media/usb/nodegate_*.tar.gz .`, state, folder, unit))
}

// pasteAgain runs a block as a reader's shell does, which goes on after a line has failed.
func (c *computer) pasteAgain(b block) string { return c.run("set +e\n" + b.content + "true") }

func TestGuideUpgrading(t *testing.T) {
	h := newHouse(t)
	gateway, pi := h.add("gateway", "gateway", "192.168.1.5"), h.add("pi", "pi", "192.168.1.20")
	gateway.run(`tar -ch -C /run/card/bin --transform 's|^|nodegate_2_linux/|' nodegate | gzip -1 >/media/usb/nodegate_2_linux.tar.gz`)
	gateway.runFirstRelease("nodegate", "nodegate", "serve")
	pi.runFirstRelease("node", "nodegate-node", "node 192.168.1.5")
	before := gateway.read(".nodegate/nodegate.db")

	g := h.open("upgrading.md")
	blocks := blocksOf(g.rest)
	upgrade, goBack := blocks[0], blocks[len(blocks)-1]
	g.followUntil("## Going back")
	Contains(t, gateway.pasteAgain(upgrade), "File exists")
	Equal(t, "the requests to pair", strings.Count(gateway.run("nodegate nodes pending"), "\tpair\t"), 0)
	g.followToTheEnd()
	Contains(t, gateway.pasteAgain(goBack), "File exists")
	Lacks(t, gateway.run("ls -A after-upgrade/.nodegate"), ".nodegate")
	Equal(t, "the database", gateway.read(".nodegate/nodegate.db"), before)
	Equal(t, "the program", gateway.run("cat /run/card/bin/nodegate"), firstRelease)
}

func TestGuideDeadCard(t *testing.T) {
	h, gateway, pi := withPorch(t)
	posts := followTheDoorbell(h)
	gateway.run("nodegate nodes tag porch garden")

	g := h.open("dead-card.md")
	g.followUntil("Flash a new card")
	gateway.cutPower()
	pi.run("nodegate emit temperature 7.25")
	gateway = h.add("gateway", "gateway", "192.168.1.6")
	g.followUntil("Flash the Pi's new card")
	gateway.awaitCount(temperatures, "7.25", 1)

	pi.cutPower()
	pi = h.add("pi", "porch", "192.168.1.21")
	h.open("pi.md").followOn("pi")
	h.open("doorbell.md").followOn("pi")
	gateway.awaitCount("nodegate nodes pending", "\tpair\t", 1)
	typed, err := gateway.typeIn("nodegate nodes approve --replace proch")
	Fails(t, err)
	Lacks(t, typed, "Approve it?")
	g.followToTheEnd()
	Lacks(t, h.printed, "porch-2\"") // The question must show what its approval does.
	posts.expectPhoto(t)
	gateway.awaitCount(temperatures, "21.5", 2) // One is from each card.
	Contains(t, gateway.run(temperatures), "7.25")
	gateway.awaitCount("nodegate nodes status --tag garden", "\tconnected\t", 1)
	Eventually(t, "the cooldown is over, and a press on the new card rings", func() bool {
		pi.run("systemctl --user restart doorbell")
		pi.pressTheButton()
		time.Sleep(time.Second)
		return len(posts) > 0
	})
	posts.expectPhoto(t)
}
