package cli

import (
	"regexp"
	"testing"

	"github.com/spf13/cobra"
)

// wrongWords are the words that the help must not use, each with the one that docs/glossary.md has for it.
var wrongWords = map[string]string{
	`devices?`:                   "node, or client",
	`permit(s|ted)?`:             "grant, or allow",
	`invitations?`:               "invite",
	`join (link|code)`:           "join URL, or setup code",
	`(audit|event) log`:          "audit trail",
	`(control|admin|REST) API`:   "control plane",
	`web UI`:                     "console",
	`daemon|node (agent|server)`: "gateway, or node host",
}

// rightUses match what only looks like a wrong word: names on the wire, and hardware that has yet to pair.
var rightUses = regexp.MustCompile(`device\.[a-z]+|--device-id|your devices find|let the device continue`)

func TestTheHelpUsesTheGlossarysWords(t *testing.T) {
	var check func(*cobra.Command)
	check = func(cmd *cobra.Command) {
		help := rightUses.ReplaceAllString(cmd.Use+"\n"+cmd.Short+"\n"+cmd.Long+"\n"+cmd.Example+"\n"+cmd.LocalFlags().FlagUsages(), "")
		for wrong, right := range wrongWords {
			if word := regexp.MustCompile(`(?i)\b(` + wrong + `)\b`).FindString(help); word != "" {
				t.Errorf("the help of %q says %q: write %s", cmd.CommandPath(), word, right)
			}
		}
		for _, sub := range cmd.Commands() {
			check(sub)
		}
	}
	check(newRoot())
}
