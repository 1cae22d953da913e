package node

import (
	"strings"
	"testing"
)

func TestCommandsOfTheGatewayAreSentThere(t *testing.T) {
	for _, line := range []string{"serve", "status", "doctor", "nodes approve --latest"} {
		root := NewRoot()
		root.SetArgs(append([]string{"--home", t.TempDir()}, strings.Fields(line)...))
		if err := root.Execute(); err == nil || !strings.Contains(err.Error(), `"nodegate" on the gateway`) {
			t.Errorf("%s: %v", line, err)
		}
	}
}
