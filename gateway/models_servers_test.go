//go:build models

package gateway_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// startLlamaServer serves the tiny model under any name, and returns the address.
func startLlamaServer(t *testing.T, flags ...string) string {
	address := unusedAddress(t)
	host, port, err := net.SplitHostPort(address)
	Check(t, err)
	server := modelProgram(t, "llama-server", "-m", writeTinyModel(t), "--host", host, "--port", port)
	server.Args = append(server.Args, "-c", fmt.Sprint(modelWindow), "-np", "1", "-t", "1")
	server.Args = append(server.Args, flags...)
	serveUntilCleanup(t, server, "http://"+address+"/health")
	return address
}

// startOllama serves the tiny model as "tiny", and as "no-tools" with a template
// that has no place for tools. It returns the address.
func startOllama(t *testing.T) string {
	address, home, weights := unusedAddress(t), t.TempDir(), writeTinyModel(t)
	ollama := func(args ...string) *exec.Cmd {
		command := modelProgram(t, "ollama", args...)
		command.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "OLLAMA_HOST=" + address, "OLLAMA_NO_CLOUD=1"}
		return command
	}
	serveUntilCleanup(t, ollama("serve"), "http://"+address+"/api/version")
	for name, template := range map[string]string{"tiny": goTemplate, "no-tools": "{{ range .Messages }}{{ .Content }}\n{{ end }}"} {
		path := filepath.Join(home, "Modelfile")
		const format = "FROM %s\nPARAMETER num_ctx %d\nPARAMETER num_thread 1\nTEMPLATE \"\"\"%s\"\"\"\n"
		Check(t, os.WriteFile(path, fmt.Appendf(nil, format, weights, modelWindow, template), 0o600))
		if output, err := ollama("create", name, "-f", path).CombinedOutput(); err != nil {
			t.Fatalf("ollama create %s: %v\n%s", name, err, output)
		}
	}
	return address
}

// modelProgram returns a command that is interrupted when the test ends.
func modelProgram(t *testing.T, name string, args ...string) *exec.Cmd {
	if _, err := exec.LookPath(name); err != nil {
		t.Fatalf("%v: install llama.cpp and ollama from conda-forge into separate prefixes, as .ci/run does", err)
	}
	command := exec.CommandContext(t.Context(), name, args...)
	command.Cancel = func() error { return command.Process.Signal(os.Interrupt) } // Ollama has children to stop.
	command.WaitDelay = 10 * time.Second
	return command
}

func unusedAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Check(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// serveUntilCleanup starts a server, and waits until readyURL answers 200.
func serveUntilCleanup(t *testing.T, server *exec.Cmd, readyURL string) {
	var output bytes.Buffer
	server.Stdout, server.Stderr = &output, &output
	Check(t, server.Start())
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = server.Wait() // ProcessState tells how it ended.
	}()
	t.Cleanup(func() {
		<-exited
		if t.Failed() {
			t.Logf("the end of %s's log:\n%s", server.Args[0], output.Bytes()[max(0, output.Len()-3000):])
		}
	})
	client := http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	Eventually(t, server.Args[0]+" is ready", func() bool {
		select {
		case <-exited:
			t.Fatalf("%s ended early: %v", server.Args[0], server.ProcessState)
		default:
		}
		response, err := client.Get(readyURL)
		if err != nil {
			return false
		}
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK
	})
}

// modelTap passes requests and answers between a gateway and a model server
// unchanged. It records refusals, and can pause an answer, since the tiny model
// would otherwise finish before an abort arrives.
type modelTap struct {
	*httptest.Server

	mu       sync.Mutex
	refusals []modelRefusal
	pause    *answerPause // for the next answer
}

type modelRefusal struct {
	status int
	body   string
}

func (r modelRefusal) String() string { return fmt.Sprint(r.status, " ", r.body) }

// words returns the message that the server has for people.
func (r modelRefusal) words() string {
	return strings.TrimSpace(Object{"body": r.body}.Inner("body").Text("error.message"))
}

func startModelTap(t *testing.T, address string) *modelTap {
	tap := new(modelTap)
	tap.Server = httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:        func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", address },
		Transport:      &http.Transport{DisableKeepAlives: true},
		ModifyResponse: tap.observe,
		ErrorLog:       log.New(t.Output(), "", 0),
	})
	t.Cleanup(func() {
		tap.Close()
		for _, refusal := range tap.refused() {
			t.Logf("the server refused a request: %v", refusal)
		}
	})
	return tap
}

func (tap *modelTap) observe(response *http.Response) error {
	tap.mu.Lock()
	defer tap.mu.Unlock()
	switch {
	case response.StatusCode != http.StatusOK:
		original := response.Body
		defer original.Close()
		body, err := io.ReadAll(original)
		tap.refusals = append(tap.refusals, modelRefusal{response.StatusCode, string(body)})
		response.Body = io.NopCloser(bytes.NewReader(body))
		return err
	case tap.pause != nil:
		tap.pause.ReadCloser, tap.pause.hungUp = response.Body, response.Request.Context().Done()
		response.Body, tap.pause = tap.pause, nil
	}
	return nil
}

func (tap *modelTap) refused() []modelRefusal {
	tap.mu.Lock()
	defer tap.mu.Unlock()
	return slices.Clone(tap.refusals)
}

// pauseAfter lets only that many bytes of the next answer through. The channel
// closes once they have passed.
func (tap *modelTap) pauseAfter(size int) <-chan struct{} {
	tap.mu.Lock()
	defer tap.mu.Unlock()
	tap.pause = &answerPause{left: size, reached: make(chan struct{})}
	return tap.pause.reached
}

// answerPause is a body that blocks after some bytes, until the gateway hangs up.
type answerPause struct {
	io.ReadCloser
	left    int
	reached chan struct{}
	hungUp  <-chan struct{}
}

func (p *answerPause) Read(buffer []byte) (int, error) {
	if p.left == 0 {
		close(p.reached)
		<-p.hungUp
		return 0, context.Canceled
	}
	n, err := p.ReadCloser.Read(buffer[:min(len(buffer), p.left)])
	p.left -= n
	return n, err
}
