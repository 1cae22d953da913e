// Package hint writes the commands that messages tell the operator to run.
package hint

import (
	"slices"
	"strings"
	"unicode"

	"al.essio.dev/pkg/shellescape"
)

// Command returns a nodegate command line that is safe to paste into a shell,
// whatever a node has put into args. Flags belong in subcommand.
func Command(subcommand string, args ...string) string {
	words := []string{"nodegate", subcommand}
	if slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-") }) {
		words = append(words, "--")
	}
	for _, arg := range args {
		if len(arg) > 200 || strings.ContainsFunc(arg, func(r rune) bool { return !unicode.IsPrint(r) || r == '\\' }) {
			words = append(words, "NAME") // It would not survive the terminal, or every shell.
		} else {
			words = append(words, shellescape.Quote(arg))
		}
	}
	return strings.Join(words, " ")
}
