package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/cmdline"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/unlinked"
)

func (c *cli) runCommand() *cobra.Command {
	var variables []string
	var session string
	var stdin bool
	shared := sync.OnceValues(func() (*io.SectionReader, error) { return keepStdin(c.Stdin) })
	t := c.typed("run [flags] -- PROGRAM [ARGUMENT]...", commands.Run, cobra.MinimumNArgs(1), func(ctx context.Context, t *typed, argv []string) error {
		env := map[string]string{}
		for _, pair := range variables {
			name, value, ok := strings.Cut(pair, "=")
			if !ok || name == "" {
				return fmt.Errorf("--env takes NAME=VALUE, not %q", pair)
			}
			env[name] = value
		}
		t.params["command"] = argv
		if len(env) > 0 {
			t.params["env"] = env
		}
		if session != "" {
			t.params["sessionKey"] = session
		}
		switch {
		case !stdin:
			return t.runProgram(ctx, nil)
		case t.cli.member == nil:
			return t.runProgram(ctx, c.Stdin)
		}
		kept, err := cmdline.Interruptible(ctx, shared)
		if err != nil {
			return fmt.Errorf("cannot keep stdin for many nodes: %w", err)
		}
		return t.runProgram(ctx, io.NewSectionReader(kept, 0, kept.Size()))
	})
	t.Example = `  nodegate nodes run --node kitchen -- uptime
  tar -c site | nodegate nodes run --node kitchen --stdin -- tar -x -C /srv
  nodegate nodes run --node @pis -- sh -c 'df -h / | tail -1'`
	t.Flags().SetInterspersed(false) // What follows the program is the program's.
	t.Flags().StringArrayVar(&variables, "env", nil, "a variable as `NAME=VALUE`; may be repeated")
	t.Flags().StringVar(&session, "session", "", "tell the agent of this `session` how it ended")
	t.Flags().BoolVar(&stdin, "stdin", false, "feed this command's stdin to the program")
	t.flag("cwd", "cwd", "").flag("command-timeout", "timeoutMs", "").flag("needs-screen-recording", "needsScreenRecording", "")

	t.Annotations = map[string]string{cmdline.PassesOnStatus: "true"}
	run := t.RunE
	t.RunE = func(cmd *cobra.Command, argv []string) error {
		if !stdin && cmdline.IsTerminal(c.Stderr) && isPipe(cmd.InOrStdin()) {
			c.remark("The program gets no input. To pass on what is piped in, add --stdin.")
		}
		signal.Ignore(syscall.SIGPIPE) // A closed pipe must stop the program before it ends us.
		err := run(cmd, argv)
		if errors.Is(err, syscall.EPIPE) {
			return exitStatus(cmdline.StatusOfOurs)
		}
		return err
	}
	return t.Command
}

func isPipe(stream any) bool {
	file, ok := stream.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode().Type() == fs.ModeNamedPipe
}

// keepStdin reads stdin to its end, into a file that goes with this process, so
// that each of many nodes can take it at its own time and pace.
func keepStdin(stdin io.Reader) (*io.SectionReader, error) {
	file, err := unlinked.Create(os.TempDir())
	if err != nil {
		return nil, err
	}
	size, err := io.Copy(file, stdin)
	return io.NewSectionReader(file, 0, size), err
}

// runProgram streams the output of a node that can, and prints that of others at the end.
func (t *typed) runProgram(ctx context.Context, stdin io.Reader) error {
	c := t.cli
	if c.JSON {
		t.params["capture"] = true
	}
	if err := t.prepare(); err != nil {
		return err
	}
	if err := c.chooseNode(ctx, &t.target); err != nil {
		return err
	}
	stdout, stderr := passingOn(c.Stdout), passingOn(c.Stderr)
	defer stdout.Close()
	defer stderr.Close()
	result, err := api.InvokeStream(ctx, c.client(), t.target, api.Pipes{Stdin: stdin, Stdout: stdout, Stderr: stderr})
	if err != nil {
		return c.explainGuard(ctx, t.target.Node, c.explainCut(err))
	}
	var ran runResult
	if err := peerjson.Unmarshal(result.Payload, &ran); err != nil {
		return fmt.Errorf("the node's answer to %s is not what that command gives: %w", commands.Run, err)
	}
	failure, damage := ran.failure(), ran.damage()
	if c.JSON {
		err = c.printResult(result)
	} else {
		if strings.HasSuffix(ran.Stdout, truncationMark) {
			ran.Stdout += "\n"
		}
		if strings.HasSuffix(ran.Stderr, truncationMark) {
			ran.Stderr += "\n"
		}
		_, err = io.WriteString(stdout, ran.Stdout)
		_, _ = io.WriteString(stderr, ran.Stderr)
	}
	if ran.LeftRunning {
		c.remark("The program has left a process running, whose further output is not shown.")
	}
	if failure != nil && damage != nil {
		c.remark("Warning: %v", damage)
	}
	return cmp.Or(failure, damage, err)
}

// explainCut is explain, which also says what a lost gateway means for the program.
func (c *cli) explainCut(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) {
		return fmt.Errorf("%w; the command may have run, or may still be running", err)
	}
	return c.explain(err)
}

func (c *cli) whichCommand() *cobra.Command {
	cmd := c.typed("which PROGRAM...", "system.which", cobra.MinimumNArgs(1), func(ctx context.Context, t *typed, names []string) error {
		t.params["bins"] = names
		// A Mac has the paths in paths, and other nodes in bins.
		var found struct {
			Bins  any            `json:"bins"`
			Paths map[string]any `json:"paths"`
		}
		if _, err := t.invokeInto(ctx, &found); err != nil {
			return err
		}
		if paths, ok := found.Bins.(map[string]any); ok {
			found.Paths = paths
		}
		err := t.cli.print(found.Paths, func() {
			for _, name := range slices.Sorted(maps.Keys(found.Paths)) {
				t.cli.printf("%v", found.Paths[name])
			}
		})
		if missing := slices.DeleteFunc(names, func(name string) bool { return found.Paths[name] != nil }); len(missing) > 0 {
			return fmt.Errorf("not found on the node: %s", list(missing...))
		}
		return err
	}).Command
	cmd.Example = "  nodegate nodes which --node kitchen git python3"
	return cmd
}
