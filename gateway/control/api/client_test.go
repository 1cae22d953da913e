package api

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
)

func TestATokenFollowsNoRedirect(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	defer other.Close()
	first := httptest.NewServer(http.RedirectHandler(other.URL, http.StatusTemporaryRedirect))
	defer first.Close()
	client, err := Remote(first.URL, "token", "")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := GetStatus.Call(t.Context(), client, None{}); err == nil || !strings.Contains(err.Error(), "follows no redirect") {
		t.Errorf("got %v", err)
	}
}

func TestPlaintextIsOnlyForLoopbackAndTheTailnet(t *testing.T) {
	for address, want := range map[string]error{
		"127.0.0.1:1": nil, "[::1]:1": nil, "[::ffff:127.0.0.2]:1": nil, "100.100.1.2:1": nil, "[fd7a:115c:a1e0::1]:1": nil,
		"192.168.1.5:1": ErrPlaintext, "100.128.0.1:1": ErrPlaintext, "[fd00::1]:1": ErrPlaintext, "[fe80::1%eth0]:1": ErrPlaintext,
	} {
		if got := refuseOpenNetwork("tcp", address, nil); !errors.Is(got, want) {
			t.Errorf("%s: got %v, want %v", address, got, want)
		}
	}
	if isOwnTailnetAddress(netip.MustParseAddr("127.0.0.1")) {
		t.Error("the loopback interface passes for Tailscale's")
	}
}

func TestASharedClientKeepsItsConnection(t *testing.T) {
	var connections atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "{}") }))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	client, err := Remote(server.URL, "token", "")
	if err != nil {
		t.Fatal(err)
	}
	shared := client.Shared("cli")
	for range 5 {
		if _, err := GetStatus.Call(t.Context(), shared, None{}); err != nil {
			t.Fatal(err)
		}
		shared.Close()
	}
	if n := connections.Load(); n != 1 {
		t.Errorf("5 calls took %d connections", n)
	}
}
