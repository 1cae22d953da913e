package nodecli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/nodegate/nodegate/gateway/internal/nodehost"
)

// Emit builds "emit".
func (c *Commands) Emit() *cobra.Command {
	var args []string
	return &cobra.Command{
		Use: "emit NAME [VALUE | -]", Short: "Report a reading from this node",
		Long: `Report a reading from this node. VALUE is JSON, a number, plain text or nothing.
With -, each line of stdin is a reading. It returns once the reading is on this
machine's disk, and "` + c.Program + ` node" sends it as soon as it can.`,
		Example: fmt.Sprintf(`  %[1]s emit temperature -3.5
  %[1]s emit climate '{"celsius": 21.5, "humidity": 40}'
  %[1]s emit doorbell
  ./read-meter | %[1]s emit power -`, c.Program),
		DisableFlagParsing: true,
		PersistentPreRunE: func(cmd *cobra.Command, given []string) (err error) {
			if args, err = parseAroundNumbers(cmd, given); err != nil {
				return err
			}
			if len(args) < 1 || len(args) > 2 {
				return errors.New("give a name and at most one value, in quotes if it has spaces\nUsage: " + cmd.UseLine())
			}
			if len(args) == 2 && strings.TrimSpace(args[1]) == "" {
				return errors.New("the value is empty, so nothing was stored\nFor a reading without a value, give only the name")
			}
			if home := cmd.Flag("home").Value; home.String() == "" {
				_ = home.Set(os.Getenv(nodehost.HomeVariable)) // It takes any text.
			}
			return cmd.Root().PersistentPreRunE(cmd, args)
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			return c.emit(cmd.Context(), args[0], strings.Join(args[1:], ""))
		},
	}
}

func (c *Commands) emit(ctx context.Context, name, value string) error {
	signal.Reset(os.Interrupt, syscall.SIGTERM) // A wait for stdin or the spool does not see ctx, and a kill is safe.
	emitter, err := nodehost.NewEmitter(*c.Home, name, c.Remark)
	if errors.Is(err, nodehost.ErrNoNode) {
		return fmt.Errorf(`%w: run "%s node" there first, or name the node's state folder with --home`, err, c.Program)
	}
	if err != nil {
		return err
	}
	stored := 1
	if value == "-" {
		stored, err = emitter.EmitLines(ctx, c.Stdin)
	} else {
		err = emitter.Emit(ctx, value)
	}
	if err != nil {
		return err
	}
	// Stdin is never read unasked: it may be a loop's, and a host's script has its params there.
	if value == "" && os.Getenv(nodehost.HomeVariable) == "" && hasPipedInput(os.Stdin) {
		c.Remark(`The value is stored as null, and stdin was not read. Put - after the name to read it, or null to mean no value.`)
	}
	return c.Print(map[string]int{"stored": stored}, func() {})
}

var negativeNumber = regexp.MustCompile(`^-\.?\d`)

// parseAroundNumbers parses a command's flags and returns its arguments, among which is
// whatever starts like a negative number.
func parseAroundNumbers(cmd *cobra.Command, given []string) ([]string, error) {
	const shield = "\x00" // No argument can hold it.
	var shielded []string
	for _, arg := range given {
		shielded = append(shielded, negativeNumber.ReplaceAllString(arg, shield+"$0"))
	}
	flags := cmd.Flags()
	if err := flags.Parse(shielded); err != nil {
		advice := "Usage: " + cmd.UseLine()
		if lacksValue := flags.NArg() == 1; lacksValue && strings.HasPrefix(shielded[len(shielded)-1], "-") {
			advice = "Put -- before a value that starts with a dash"
		}
		return nil, errors.New(err.Error() + "\n" + advice)
	}
	if flags.Changed("help") {
		return nil, pflag.ErrHelp
	}
	var args []string
	for _, arg := range flags.Args() {
		args = append(args, strings.TrimPrefix(arg, shield))
	}
	return args, nil
}
