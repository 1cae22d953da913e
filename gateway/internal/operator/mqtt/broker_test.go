//go:build mosquitto

package mqtt_test

import (
	"bufio"
	"encoding/hex"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/nodegate/nodegate/gateway/cli"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/operator/mqtt"
)

// asCommand makes the test's binary the nodegate command.
const asCommand = "MQTT_TEST_AS_NODEGATE"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		os.Exit(cli.Main())
	}
	m.Run()
}

// ports counts those given out. The tests have a network namespace to themselves.
var ports atomic.Int32

func nextPort() string { return strconv.Itoa(int(20000 + ports.Add(1))) }

// broker is a Mosquitto, with a listener on port that asks for no login.
type broker struct {
	t         testing.TB
	dir, port string
	process   *exec.Cmd
}

func newBroker(t testing.TB, moreSettings string) *broker {
	b := &broker{t: t, dir: t.TempDir(), port: nextPort()}
	settings := fmt.Sprintf("per_listener_settings true\nuser root\nset_tcp_nodelay true\npersistence true\npersistence_location %s/\n"+
		"listener %s 127.0.0.1\nallow_anonymous true\n%s\n", b.dir, b.port, moreSettings)
	Check(t, os.WriteFile(filepath.Join(b.dir, "conf"), []byte(settings), 0o600))
	return b.start()
}

func launch(t testing.TB, command *exec.Cmd) *exec.Cmd {
	Check(t, command.Start())
	t.Cleanup(func() { _, _ = command.Process.Kill(), command.Wait() })
	return command
}

func (b *broker) start() *broker {
	b.process = launch(b.t, exec.Command("mosquitto", "-c", filepath.Join(b.dir, "conf")))
	Eventually(b.t, "the broker listens", func() bool {
		conn, err := net.Dial("tcp", "127.0.0.1:"+b.port)
		return err == nil && conn.Close() == nil
	})
	return b
}

func (b *broker) signal(signal syscall.Signal) { Check(b.t, b.process.Process.Signal(signal)) }

// stop keeps the retained messages with SIGTERM, and loses them with SIGKILL.
func (b *broker) stop(signal syscall.Signal) {
	b.signal(signal)
	_ = b.process.Wait()
}

func (b *broker) url() string { return "mqtt://127.0.0.1:" + b.port }

func (b *broker) client(program string, args ...string) *exec.Cmd {
	return exec.Command(program, append([]string{"-h", "127.0.0.1", "-p", b.port, "-V", "5"}, args...)...)
}

func (b *broker) publish(topic, payload string, flags ...string) {
	Check(b.t, b.client("mosquitto_pub", append(flags, "-t", topic, "-m", payload)...).Run())
}

// view is what a mosquitto_sub on all topics has seen.
type view struct {
	t        testing.TB
	mu       sync.Mutex
	retained map[string]string
	seen     map[string][]string
}

func (b *broker) watch() *view {
	v := &view{t: b.t, retained: map[string]string{}, seen: map[string][]string{}}
	command := b.client("mosquitto_sub", "--retain-as-published", "-t", "#", "-F", `%r\t%t\t%x`)
	output, err := command.StdoutPipe()
	Check(b.t, err)
	launch(b.t, command)
	go func() {
		lines := bufio.NewScanner(output)
		for lines.Buffer(nil, 64<<20); lines.Scan(); {
			if parts := strings.Split(lines.Text(), "\t"); len(parts) == 3 {
				payload, _ := hex.DecodeString(parts[2])
				v.add(parts[1], string(payload), parts[0] == "1")
			}
		}
	}()
	Eventually(b.t, "mosquitto_sub has subscribed", func() bool {
		b.publish("ready", "1")
		return len(v.all("ready")) > 0
	})
	return v
}

func (v *view) add(topic, payload string, isRetained bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.seen[topic] = append(v.seen[topic], payload)
	if isRetained && payload == "" {
		delete(v.retained, topic)
	} else if isRetained {
		v.retained[topic] = payload
	}
}

func (v *view) all(topic string) []string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Clone(v.seen[topic])
}

// kept returns the retained messages whose topics begin so.
func (v *view) kept(start string) map[string]string {
	v.mu.Lock()
	defer v.mu.Unlock()
	kept := maps.Clone(v.retained)
	maps.DeleteFunc(kept, func(topic, _ string) bool { return !strings.HasPrefix(topic, start) })
	return kept
}

func (v *view) awaitKept(topic, want string) {
	v.t.Helper()
	Eventually(v.t, topic+" holds "+want, func() bool { return v.kept(topic)[topic] == want })
}

func (v *view) awaitCount(start string, want int) {
	v.t.Helper()
	Eventually(v.t, fmt.Sprint(want, " retained topics begin with ", start), func() bool { return len(v.kept(start)) == want })
}

func (v *view) await(topic, part string) {
	v.t.Helper()
	Eventually(v.t, fmt.Sprintf("%s has had %.80q", topic, part), func() bool {
		return slices.ContainsFunc(v.all(topic), func(payload string) bool { return strings.Contains(payload, part) })
	})
}

// awaitEntities waits until all devices together have just these, and returns their unique ids.
func (v *view) awaitEntities(want ...string) (ids map[string]any) {
	v.t.Helper()
	want = slices.Sorted(slices.Values(want))
	Eventually(v.t, fmt.Sprintf("the entities are %q", want), func() bool {
		ids = map[string]any{}
		for topic, payload := range v.kept("homeassistant/device/") {
			for name, entity := range mqtt.CheckAnnouncement(v.t, topic, payload) {
				ids[name] = entity["unique_id"]
			}
		}
		return slices.Equal(slices.Sorted(maps.Keys(ids)), want)
	})
	return ids
}
