package cli

import (
	"testing"

	"github.com/spf13/cobra"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestDamagedOutputIsAnError(t *testing.T) {
	g := Start(t)
	n := g.Connect("n", "system.run")
	for fields, want := range map[string]string{
		`"stdout":"a","stderr":"... (truncated)"`:      "--json",
		`"stdout":"a\n... (truncated)"`:                "--json",
		`"stdout":"a","truncated":true,"exact":true`:   "--json",
		`"stdout":"a\ufffd"`:                           "base64",
		`"stdout":"a","exact":false`:                   "base64",
		`"stdout":"a\ufffd","exact":true`:              "",
		`"stdout":"... (truncated)","truncated":false`: "",
		`"stdout":"... (truncated) and more"`:          "",
	} {
		for _, line := range []string{"nodes run -- cat file", "nodes run --json -- cat file"} {
			wait := begin(g, line)
			n.Answer(n.Expect("invoke"), `{"exitCode":0,"success":true,`+fields+`}`)
			if _, err := wait(); want == "" {
				Check(t, err)
			} else {
				Fails(t, err, want)
			}
		}
	}

	wait := begin(g, "nodes run -- cat file")
	n.Answer(n.Expect("invoke"), `{"exitCode":3,"truncated":true}`)
	output, err := wait()
	Fails(t, err, "exit status 3")
	Contains(t, output, "incomplete")
}

func TestNoCommandDropsASecondNode(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		flag := cmd.Flags().Lookup("node")
		if flag != nil && flag.Value.Type() != "bool" && cmd.ParseFlags([]string{"--node", "a", "--node", "b"}) == nil {
			Equal(t, "the nodes of "+cmd.CommandPath(), flag.Value.String(), "a, b")
		}
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(newRoot())
}
