package cli_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestMCPAdvisesOnAnUnknownCertificate(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	home := t.TempDir()
	token := filepath.Join(home, "token")
	Check(t, os.WriteFile(token, []byte("a.b.c"), 0o600))
	cmd := exec.Command("nodegate", "mcp", "--home", home, "--url", server.URL, "--token-file", token)
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.Context(), &sdk.CommandTransport{Command: cmd}, nil)
	Check(t, err)
	defer session.Close()
	result, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: "list_nodes"})
	Check(t, err)
	Contains(t, JSON(result), "give --tls-fingerprint")
}
