package cli

import (
	"flag"
	"fmt"
	"io/fs"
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

// manualPages returns the pages' paths from the top of the repository.
func manualPages(t *testing.T) []string {
	pages := []string{"README.md"}
	for _, pattern := range []string{"docs/*.md", "docs/guides/*.md"} {
		found, err := fs.Glob(os.DirFS("../.."), pattern)
		if err != nil || found == nil {
			t.Fatalf("no page matches %s: %v", pattern, err)
		}
		pages = append(pages, found...)
	}
	return pages
}

var (
	codeBlock     = regexp.MustCompile("(?ms)^ *```.*?^ *```$")
	heading       = regexp.MustCompile(`(?m)^#+ (.*)$`)
	link          = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	notInAnAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

func prose(t *testing.T, page string) string { return codeBlock.ReplaceAllString(read(t, page), "") }

// anchors returns the names that GitHub gives a page's headings.
func anchors(t *testing.T, page string) (names []string) {
	for _, match := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		name := notInAnAnchor.ReplaceAllString(strings.ToLower(match[1]), "")
		names = append(names, strings.ReplaceAll(name, " ", "-"))
	}
	return names
}

func TestLinksInTheManualLeadSomewhere(t *testing.T) {
	for _, page := range append(manualPages(t), "CHANGELOG.md") {
		for _, match := range link.FindAllStringSubmatch(prose(t, page), -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			if _, err := os.Stat(filepath.Join("../..", target)); err != nil {
				t.Errorf("%s links to %s, which does not exist", page, target)
			} else if anchor != "" && !slices.Contains(anchors(t, target), anchor) {
				t.Errorf("%s links to #%s, which is no heading of %s", page, anchor, target)
			}
		}
	}
}

func TestEveryGuideIsListedAndHasATest(t *testing.T) {
	for _, page := range manualPages(t) {
		if name, isGuide := strings.CutPrefix(page, "docs/guides/"); isGuide {
			Contains(t, read(t, "README.md"), "]("+page+")")
			Contains(t, read(t, "gateway/cli/guides_test.go"), `open("`+name+`")`)
		}
	}
}

func TestExamplesInTheManualAreValid(t *testing.T) {
	lines := 0
	for _, page := range manualPages(t) {
		code := strings.Join(codeBlock.FindAllString(read(t, page), -1), "\n")
		for _, use := range regexp.MustCompile(`(?m)^nodegate(?:-node)?( [^\n#>]*)`).FindAllStringSubmatch(code, -1) {
			cmd, rest, err := newRoot().Find(strings.Fields(use[1]))
			if lines++; !strings.HasSuffix(page, "cli.md") && (err != nil || cmd.ParseFlags(rest) != nil || cmd.HasSubCommands() && !cmdline.TakesArguments(cmd)) {
				t.Errorf("%s: %q is no command line", page, use[0])
			}
		}
		for _, example := range regexp.MustCompile("(?s)```json5[^\n]*\n(.*?)```").FindAllStringSubmatch(code, -1) {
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
