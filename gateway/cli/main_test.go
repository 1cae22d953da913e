package cli

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/nodegate/nodegate/gateway/cli/node"
	"github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"nodegate": func() {
		if os.Getenv("NODE_PROGRAM") == "nodegate-node" && isForTheNode(os.Args[1:]) {
			os.Exit(node.Main())
		}
		os.Exit(Main())
	}})
}

// isForTheNode tells the lines of a script that would be typed on a node's machine.
func isForTheNode(args []string) bool {
	return len(args) > 0 && (args[0] == "node" || args[0] == "emit" || args[0] == "chat" && slices.Contains(args, "--home"))
}

func TestScripts(t *testing.T) { runScripts(t, "testdata/*.txtar", "NODE_PROGRAM=nodegate") }

func TestScriptsWithTheSmallNode(t *testing.T) {
	for _, name := range []string{"cancel", "cp", "emit", "invite", "node[ch]*", "notify", "run"} {
		runScripts(t, "testdata/"+name+".txtar", "NODE_PROGRAM=nodegate-node")
	}
}

// runScripts runs the scripts that match a pattern, with more variables as NAME=VALUE.
func runScripts(t *testing.T, pattern string, variables ...string) {
	files, err := filepath.Glob(pattern)
	if err != nil || files == nil {
		t.Fatalf("no script matches %q: %v", pattern, err)
	}
	testscript.Run(t, testscript.Params{
		Files: files,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, variables...)
			port, err := freePort()
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("NODEGATE_HOME", string(gatewaytest.TempHome(t)))
			env.Setenv("NODEGATE_BRIDGE_BIND", "loopback")
			env.Setenv("NODEGATE_BRIDGE_PORT", port)
			env.Setenv("NODEGATE_CONTROL_PORT", "0")
			env.Setenv("NODEGATE_CANVASHOST_PORT", "0")
			env.Setenv("ADDRESS", "127.0.0.1:"+port)
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return err
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"await": await, "capture": capture, "send": send},
	})
}

func freePort() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return fmt.Sprint(listener.Addr().(*net.TCPAddr).Port), listener.Close()
}

// await PATTERN COMMAND... runs a command until it succeeds and prints a match.
func await(ts *testscript.TestScript, _ bool, args []string) {
	for began := time.Now(); time.Since(began) < gatewaytest.Patience; time.Sleep(50 * time.Millisecond) {
		if ts.Exec(args[1], args[2:]...) == nil && regexp.MustCompile("(?m)"+args[0]).MatchString(ts.ReadFile("stdout")) {
			return
		}
	}
	ts.Fatalf("%q never printed %q", args[1:], args[0])
}

// capture NAME PATTERN sets a variable to the first group's match in stdout.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile("(?m)" + args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("no match for %q", args[1])
	}
	ts.Setenv(args[0], match[1])
}

// send LINE... sends lines to the bridge, and prints what comes back.
func send(ts *testscript.TestScript, _ bool, lines []string) {
	conn, err := net.Dial("tcp", ts.Getenv("ADDRESS"))
	ts.Check(err)
	defer conn.Close()
	_, err = fmt.Fprintln(conn, strings.Join(lines, "\n"))
	ts.Check(err)
	ts.Check(conn.(*net.TCPConn).CloseWrite())
	_, err = io.Copy(ts.Stdout(), conn)
	ts.Check(err)
}
