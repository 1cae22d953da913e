package cli

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// completionTime is how long a Tab waits for the gateway.
const completionTime = time.Second

// typing is a command line that is being completed.
type typing struct {
	cmd  *cobra.Command
	node string // the one that it has named so far, or a tag
	word string
}

// offerer returns the words that fit a place. Each may have a tab and a description.
type offerer func(context.Context, typing) []string

// plainWord matches what no shell expands, splits or takes for an option. Nodes
// choose their own ids and commands, and shells evaluate what is completed.
var plainWord = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[\pL\pN@][\pL\pN\pM@._:/+-]*$`) // Compiling it at every start would cost too much.
})

// addCompletions completes the flags of cmd and its subcommands by their names, and
// the arguments by the words of their usage lines.
func (c *cli) addCompletions(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if offer := c.offererOfFlag(flag); offer != nil {
			_ = cmd.RegisterFlagCompletionFunc(flag.Name, func(cmd *cobra.Command, args []string, word string) ([]string, cobra.ShellCompDirective) {
				return c.complete(offer, typing{cmd, namedNode(cmd, args), word})
			}) // It fails only for a flag that has a completion of its own.
		}
	})
	if !cmd.HasSubCommands() && cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = c.completeArgument
	}
	for _, sub := range cmd.Commands() {
		c.addCompletions(sub)
	}
}

func (c *cli) offererOfFlag(flag *pflag.Flag) offerer {
	if param, ok := flag.Value.(paramFlag); ok {
		return offerFixed(param.Enum...)
	}
	switch flag.Name {
	case "node", "replace":
		if flag.Value.Type() == "bool" {
			return nil
		} else if strings.Contains(flag.Usage, "@TAG") {
			return c.offerNodesAndTags
		}
		return c.offerNodes
	case "name":
		if strings.Contains(flag.Usage, "reading") {
			return c.offerReadings
		}
	case "command":
		return c.offerInvokable
	case "commands":
		return c.offerDeclared
	case "tag":
		return c.offerTags
	case "allow":
		return c.offerPatterns
	case "session":
		return c.offerSessions
	case "client":
		return c.offerClients
	case "kind":
		return offerKinds
	case "scope":
		return offerScopes
	}
	return nil
}

// placeholders returns the words of a usage line that stand for arguments.
func placeholders(cmd *cobra.Command) (words []string) {
	fields := strings.Fields(cmd.Use)[1:]
	for i, field := range fields {
		isFlagValue := i > 0 && fields[i-1] != "--" && strings.HasPrefix(strings.TrimPrefix(fields[i-1], "["), "--")
		if word := strings.NewReplacer("[", "", "]", "").Replace(field); !isFlagValue && word != "flags" && !strings.HasPrefix(word, "-") {
			words = append(words, word)
		}
	}
	return words
}

func takesNodeFirst(cmd *cobra.Command) bool {
	words := placeholders(cmd)
	return len(words) > 0 && (words[0] == "NODE" || words[0] == "NODE|@TAG")
}

// flaggedNode returns the first value of --node.
func flaggedNode(cmd *cobra.Command) string {
	flag := cmd.Flags().Lookup("node")
	if flag == nil || !flag.Changed {
		return ""
	}
	first, _, _ := strings.Cut(strings.Trim(flag.Value.String(), "[]"), ",")
	return first
}

func namedNode(cmd *cobra.Command, args []string) string {
	if node := flaggedNode(cmd); node != "" || len(args) == 0 || !takesNodeFirst(cmd) {
		return node
	}
	return args[0]
}

func (c *cli) completeArgument(cmd *cobra.Command, args []string, word string) ([]string, cobra.ShellCompDirective) {
	words := placeholders(cmd)
	if takesNodeFirst(cmd) && flaggedNode(cmd) != "" {
		words = words[1:]
	}
	if len(words) == 0 || len(args) >= len(words) && !strings.HasSuffix(words[len(words)-1], "...") {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	placeholder := strings.TrimSuffix(words[min(len(args), len(words)-1)], "...")
	line := typing{cmd, namedNode(cmd, args), word}
	if cmd.Name() == "cp" {
		return c.completeCopy(line)
	}
	if placeholder == "FILE" || placeholder == "DIR" {
		return nil, cobra.ShellCompDirectiveDefault
	}
	return c.complete(c.offererOfArgument(cmd, placeholder), line)
}

func (c *cli) offererOfArgument(cmd *cobra.Command, placeholder string) offerer {
	switch placeholder {
	case "NODE":
		return c.offerNodes
	case "NODE|@TAG":
		return c.offerNodesAndTags
	case "COMMAND", "COMMAND|PATTERN":
		return c.offerDeclared
	case "TAG":
		return c.offerTags
	case "KEY":
		return c.offerSessions
	case "CLIENT":
		return c.offerClients
	case "ID":
		if cmd.Name() == "approve" || cmd.Name() == "reject" {
			return c.offerRequests
		}
	}
	return offerFixed()
}

// completeCopy offers "NODE:" for a word that begins a node's name, and else files.
func (c *cli) completeCopy(line typing) ([]string, cobra.ShellCompDirective) {
	if line.word != "" {
		if words, directive := c.complete(c.offerNodePrefixes, line); len(words) > 0 {
			return words, directive
		}
	}
	return nil, cobra.ShellCompDirectiveDefault
}

// complete offers nothing, and says nothing, if the gateway does not answer.
func (c *cli) complete(offer offerer, line typing) (words []string, directive cobra.ShellCompDirective) {
	directive = cobra.ShellCompDirectiveNoFileComp
	// The flags were not parsed when the completion command began. A token from
	// stdin would wait for the keyboard.
	if c.remote.tokenFile == "-" || c.prepare(line.cmd) != nil || c.client() == nil {
		return nil, directive
	}
	ctx, cancel := context.WithTimeout(context.Background(), completionTime)
	defer cancel()
	// In a list, only the last item is being typed.
	last := strings.LastIndex(line.word, ",") + 1
	earlier := line.word[:last]
	line.word = line.word[last:]
	for _, offered := range offer(ctx, line) {
		word, _, _ := strings.Cut(offered, "\t")
		if !plainWord().MatchString(word) || !strings.HasPrefix(word, line.word) {
			continue
		}
		words = append(words, earlier+offered)
		if strings.HasSuffix(word, ":") {
			directive |= cobra.ShellCompDirectiveNoSpace
		}
	}
	slices.Sort(words)
	return slices.Compact(words), directive
}
