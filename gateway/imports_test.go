package gateway_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

const module = "github.com/nodegate/nodegate/"

// dependencies returns all that each package imports, directly or not. Our own
// paths lose the module's prefix, and "gateway/internal/" becomes "~".
func dependencies(t *testing.T) map[string][]string {
	listing, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, module+"...").Output()
	Check(t, err)
	graph := map[string][]string{}
	for line := range strings.Lines(strings.NewReplacer(module+"gateway/internal/", "~", module, "").Replace(string(listing))) {
		paths := strings.Fields(line)
		graph[paths[0]] = paths[1:]
	}
	return graph
}

// covers takes a path that ends in * for a prefix.
func covers(pattern, path string) bool {
	prefix, isPrefix := strings.CutSuffix(pattern, "*")
	return path == pattern || isPrefix && strings.HasPrefix(path, prefix)
}

func TestImportsRunOneWay(t *testing.T) {
	const tailscale, modelSDK = "tailscale.com/*", "github.com/anthropics/*"
	server := []string{"pairing", "gateway", "~access", "~transport/*", "~fleet", "~fleet/methods", "~chat*", "~operator/*", "~network*", "~state/*"}
	// What would take the small node past its 12 MB and 14 MiB.
	heavy := []string{
		"gateway/cli", "gateway/config", "~fleet/commands", "~media", "image*", "golang.org/x/image/*", "database/sql", "html/template",
		"modernc.org/*", "tailscale.com/tsnet", "tailscale.com/ipn*", "tailscale.com/tailcfg", "github.com/spf13/viper",
		"github.com/google/jsonschema-go/*", "github.com/prometheus/*", "github.com/modelcontextprotocol/*",
	}
	graph := dependencies(t)
	for _, rule := range []struct {
		packages string
		mustLack []string
	}{
		{"frames*", []string{"gateway*", "~*", "pairing", "discovery"}},
		{"pairing", []string{"gateway*", "~*", "frames*", "database/sql", "net"}},
		{"discovery", []string{"gateway*", "~*"}},
		{"gateway/client", []string{"~*", "pairing", "gateway"}},
		{"gateway/control/api", []string{"~*", "pairing", "gateway", "gateway/config"}},
		{"~nodehost", append(server, modelSDK, "modernc.org/*", "tailscale.com/tsnet")},
		{"cmd/nodegate-node", slices.Concat(server, heavy, []string{modelSDK})},
		{"~transport/*", []string{tailscale, modelSDK, "~operator/*", "~fleet/methods", "~state/store"}},
		{"~transport/admit", []string{"frames", "~transport/bridge"}},
		{"~fleet*", []string{"frames", "~transport/*", "~operator/*", "~state/store"}},
		{"~chat*", []string{"frames", "~transport/*", "~operator/*", "~fleet", "~state/store"}},
		{"~access*", []string{"frames", "~transport/*", "~operator/*", "~fleet", "~chat", "~state/*"}},
		{"~state/*", []string{modelSDK, tailscale, "frames", "~chat", "~chat/agent", "~fleet", "~transport/*", "~operator/*"}},
		{"~operator/*", []string{"~transport/*"}},
	} {
		covered := 0
		for path, imports := range graph {
			if !covers(rule.packages, path) {
				continue
			}
			covered++
			for _, imported := range imports {
				if slices.ContainsFunc(rule.mustLack, func(forbidden string) bool { return covers(forbidden, imported) }) {
					t.Errorf("%s depends on %s", path, imported)
				}
			}
		}
		if covered == 0 {
			t.Errorf("the rule for %s covers no package", rule.packages)
		}
	}
}

func TestOnlyTheDocumentedPackagesArePublic(t *testing.T) {
	var public []string
	for path := range dependencies(t) {
		if !strings.HasPrefix(path, "~") {
			public = append(public, path)
		}
	}
	slices.Sort(public)
	Equal(t, "the public packages", public, []string{
		"cmd/nodegate", "cmd/nodegate-bench", "cmd/nodegate-node", "discovery", "frames", "frames/flow", "frames/peerjson",
		"gateway", "gateway/cli", "gateway/cli/bench", "gateway/cli/node", "gateway/client", "gateway/config", "gateway/control/api", "pairing",
	})
}
