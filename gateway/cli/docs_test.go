package cli

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/internal/cmdline"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

var update = flag.Bool("update", false, "rewrite docs/cli.md")

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(filepath.Join("../..", path))
	Check(t, err)
	return string(text)
}

const cliPage = `# Command line

The CLI reaches the gateway through the socket in the state folder. Only ` + "`serve`, `import`, `doctor`, `discover`, `service`,\n" +
	"`node`, `completion` and `version`" + ` work without one. Data goes to stdout and remarks to stderr. A terminal gets tables, and a
pipe gets tab-separated rows. A duration is milliseconds, or has a unit, as in 10s or 30d.

This page is made from the code, by ` + "`go test ./gateway/cli -run CLIPage -update`" + `. Every command takes:

`

func describe(cmd *cobra.Command) (page string) {
	if cmd.HasParent() && (!cmd.HasSubCommands() || cmd.HasAvailableLocalFlags()) {
		page = fmt.Sprintf("\n## %s\n\n%s.\n\n```text\n%s\n%s```\n", strings.TrimPrefix(cmd.CommandPath(), "nodegate "), cmd.Short,
			strings.TrimSuffix(cmd.UseLine(), " [flags]"), cmd.LocalFlags().FlagUsages())
		if cmd.Example != "" {
			page += "\n```sh\n" + strings.ReplaceAll(strings.TrimSpace(cmd.Example), "\n  ", "\n") + "\n```\n"
		}
	}
	for _, sub := range cmd.Commands() {
		page += describe(sub)
	}
	return page
}

func TestCLIPageMatchesTheCode(t *testing.T) {
	root := newRoot()
	want := cliPage + "```text\n" + root.PersistentFlags().FlagUsages() + "```\n" + describe(root)
	if *update {
		Check(t, os.WriteFile("../../docs/cli.md", []byte(want), 0o644))
	}
	if read(t, "docs/cli.md") != want {
		t.Error("docs/cli.md is out of date: run go test ./gateway/cli -run CLIPage -update")
	}
}

func TestSettingsPageMatchesTheCode(t *testing.T) {
	var listed []string
	for _, row := range regexp.MustCompile("(?m)^\\| (`[^|]*) \\|").FindAllStringSubmatch(read(t, "docs/settings.md"), -1) {
		listed = append(listed, strings.Split(strings.ReplaceAll(row[1], "`", ""), ", ")...)
	}
	slices.Sort(listed)
	Equal(t, "the keys", listed, config.Keys())
}

func TestExamplesInTheManualAreValid(t *testing.T) {
	pages, err := filepath.Glob("../../docs/*.md")
	Check(t, err)
	lines := 0
	for _, page := range append(pages, "../../README.md") {
		text := read(t, strings.TrimPrefix(page, "../../"))
		for _, use := range regexp.MustCompile(`(?m)^nodegate(?:-node)?( [^\n#>]*)`).FindAllStringSubmatch(text, -1) {
			cmd, rest, err := newRoot().Find(strings.Fields(use[1]))
			if lines++; !strings.HasSuffix(page, "cli.md") && (err != nil || cmd.ParseFlags(rest) != nil || cmd.HasSubCommands() && !cmdline.TakesArguments(cmd)) {
				t.Errorf("%s: %q is no command line", page, use[0])
			}
		}
		for _, example := range regexp.MustCompile("(?s)```json5\n(.*?)```").FindAllStringSubmatch(text, -1) {
			settings, err := config.ParseJSON5([]byte(example[1]))
			if err == nil && settings["description"] == nil {
				_, err = config.FromObject("/home", page, settings)
			}
			Check(t, err)
		}
	}
	if lines < 10 {
		t.Errorf("only %d command lines were found", lines)
	}
}
