package web_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/nodegate/nodegate/gateway/config"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/pairing"
)

// answerTo returns the status, the Allow header and the error's message.
func answerTo(t *testing.T, client *http.Client, method, url string) string {
	request, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	Check(t, err)
	response, err := client.Do(request)
	Check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	Check(t, err)
	failure := Object{"": string(body)}.Inner("")
	Equal(t, "the code", failure.Text("error.code"), "INVALID_REQUEST")
	return fmt.Sprintf("%d [%s] %s", response.StatusCode, response.Header.Get("Allow"), failure.Text("error.message"))
}

func TestWrongMethodOrPathIsToldTheRightOne(t *testing.T) {
	g := Start(t)
	socket := &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", g.Config.Home.Socket())
		},
	}}
	for _, c := range []struct {
		method, path, want string
		onSocket           bool
	}{
		{"GET", "/api/status", `405 [POST] "/api/status" takes POST, not GET (with curl: -X POST)`, true},
		{"PUT", "/api/nodes.invoke", "405 [POST]", true},
		{"POST", "/api/nodes/status", `404 [] there is nothing at "/api/nodes/status": use "POST /api/nodes.status"`, true},
		{"POST", "/api/status/", `use "POST /api/status"`, true},
		{"GET", "/status", `use "POST /api/status"`, true},
		{"GET", "/api/nothing", `404 [] there is nothing at "/api/nothing": an operation is`, true},
		{"POST", "/api/", "404 []", true},
		{"GET", "/signin", "405 [POST]", false},
		{"POST", "/metrics", "405 [GET]", false},
		{"POST", "/bridge", "405 [GET]", false},
		{"POST", "/", "405 [GET]", false},
	} {
		Contains(t, answerTo(t, insecure, c.method, g.Status.Control+c.path), c.want)
		if c.onSocket {
			Contains(t, answerTo(t, socket, c.method, "http://localhost"+c.path), c.want)
		}
	}
}

// The commands are those of the docs. No certificate names 127.0.0.2.
func TestCurlVerifiesTheGeneratedCertificate(t *testing.T) {
	for _, program := range []string{"sh", "curl", "openssl"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip(err)
		}
	}
	const address = "127.0.0.2"
	probe, err := net.Listen("tcp", address+":0")
	if err != nil {
		t.Skip(err)
	}
	Check(t, probe.Close())
	g := Start(t, func(c *config.Config) {
		c.Control.TLS.Enabled = new(true)
		c.Control.Bind = config.Bind{address}
	})
	dir, port := t.TempDir(), fmt.Sprint(g.Config.Control.Port)
	shell := func(script string) string {
		command := exec.CommandContext(t.Context(), "sh", "-ec", script)
		command.Dir = dir
		command.Env = []string{"PATH=" + os.Getenv("PATH"), "TOKEN=" + g.Token("curl", pairing.ScopeRead)}
		output, err := command.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", script, err, output)
		}
		return string(output)
	}
	page, err := os.ReadFile("../../../../docs/control-plane.md")
	Check(t, err)
	example := regexp.MustCompile("(?s)```sh\n(openssl x509 .*?)```").FindStringSubmatch(string(page))
	if example == nil {
		t.Fatal("the docs have no example")
	}
	here := strings.NewReplacer("~/.nodegate", string(g.Config.Home), "192.168.1.5", address, "18788", port)

	Contains(t, shell(here.Replace(example[1])), `"control":"https://`)
	Lacks(t, shell("cat control.crt"), "PRIVATE KEY")
	Contains(t, shell("curl -sS --cacert control.crt https://127.0.0.1:"+port+"/healthz"), "ok")
}
