package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/cmdline"
	"github.com/nodegate/nodegate/gateway/internal/when"
)

// millis is a flag that takes milliseconds, or a duration such as 10s.
type millis struct{ value *int64 }

func (m millis) Type() string { return "duration" }

func (m millis) String() string {
	if *m.value == 0 {
		return ""
	}
	return (time.Duration(*m.value) * time.Millisecond).String()
}

func (m millis) Set(text string) error {
	d, err := when.Duration(text)
	if err != nil {
		return err
	}
	*m.value = d.Milliseconds()
	return nil
}

// timingFlags adds the flags that say how long to wait for a node.
func timingFlags(cmd *cobra.Command, params *api.InvokeParams) {
	cmd.Flags().Var(millis{&params.WaitMs}, "wait", "how long to hold the command for a node that is offline")
	cmd.Flags().Var(millis{&params.TimeoutMs}, "invoke-timeout", "how long to wait for the result (default: as long as the node works on it)")
	cmd.Flags().Var(millis{&params.TimeoutMs}, "timeout", "the same as --invoke-timeout")
	_ = cmd.Flags().MarkHidden("timeout") // It exists.
}

// chooseNode fills in the only node that is paired, unless params name one.
func (c *cli) chooseNode(ctx context.Context, params *api.InvokeParams) error {
	if params.Node != "" {
		return nil
	}
	paired, err := call(ctx, c, api.ListNodes, api.None{})
	if err != nil || len(paired.Nodes) != 1 {
		return cmp.Or(err, fmt.Errorf("name a node with --node: %d are paired", len(paired.Nodes)))
	}
	params.Node = paired.Nodes[0].NodeID
	return nil
}

// invoke runs a command. The node need not be named if only one is paired.
func (c *cli) invoke(ctx context.Context, params *api.InvokeParams) (api.InvokeResult, error) {
	if err := c.chooseNode(ctx, params); err != nil {
		return api.InvokeResult{}, err
	}
	if cmdline.IsTerminal(c.Stderr) {
		var showing sync.WaitGroup
		defer showing.Wait()
		waiting, stop := context.WithCancel(ctx)
		defer stop()
		showing.Go(func() { c.showProgress(waiting, params.Node) })
	}
	client := c.client()
	defer client.Close()
	result, err := api.InvokeOrStop(ctx, client, *params)
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		err = fmt.Errorf("%w; the command may have run", err)
	}
	return result, c.explain(err)
}

// showProgress says what a slow invoke is waiting for, until ctx ends.
func (c *cli) showProgress(ctx context.Context, node string) {
	defer c.progress("")
	for began := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(500 * time.Millisecond):
		}
		switch state, err := call(ctx, c, api.Describe, api.NodeParams{Node: node}); {
		case err != nil:
		case state.Receiving > 0:
			c.progress("receiving the result: %.1f MB", float64(state.Receiving)/1e6)
		case state.Connected:
			c.progress("the node is working: %s", roughly(time.Since(began)))
		default:
			c.progress("waiting for the node to connect: %s", roughly(time.Since(began)))
		}
	}
}

func (c *cli) invokeCommand() *cobra.Command {
	var params api.InvokeParams
	var nodes selection
	var source string
	cmd := command("invoke --node NODE --command COMMAND", "Run a command on a node, and print its result as JSON", cobra.NoArgs, func(ctx context.Context, _ []string) (err error) {
		if params.Params, err = c.readParams(source); err != nil {
			return fmt.Errorf("--params: %w", err)
		}
		if nodes.isMany() {
			return c.invokeMany(ctx, nodes, params)
		}
		params.Node = nodes.one()
		result, err := c.invoke(ctx, &params)
		if err != nil {
			return err
		}
		return c.printResult(result)
	})
	cmd.Example = `  nodegate nodes invoke --node kitchen --command device.info
  nodegate nodes invoke --node kitchen --command light --params '{"on":true}'
  nodegate nodes invoke --node @garden --command device.info`
	nodes.addFlags(cmd)
	timingFlags(cmd, &params)
	cmd.Flags().StringVar(&params.Command, "command", "", "the `command` to run")
	_ = cmd.MarkFlagRequired("command") // It exists.
	cmd.Flags().StringVar(&source, "params", "{}", "the params as `JSON`, @FILE, or - for stdin")
	return cmd
}

func (c *cli) readParams(source string) (text []byte, err error) {
	if path, isFile := strings.CutPrefix(source, "@"); isFile || source == "-" {
		text, err = c.readText(path)
	} else {
		text = []byte(source)
	}
	if err != nil {
		return nil, err
	}
	return text, peerjson.Validate(text)
}

// readText reads a text file that the user names, or stdin for "-".
func (c *cli) readText(path string) ([]byte, error) {
	if path == "-" && c.member != nil {
		return c.member.readStdin()
	}
	return c.ReadText(path)
}

// printResult prints the legacy shape, which has the payload twice: as a value
// and as text. A person at a terminal is spared the text, and one node among
// many prints only its payload.
func (c *cli) printResult(result api.InvokeResult) error {
	if c.member != nil {
		_, err := c.Stdout.Write(append(cmdline.AppendSafeJSON(nil, result.Payload), '\n'))
		return err
	}
	if c.Terminal && !c.JSON {
		return c.PrintJSON(slices.Concat[jsontext.Value](result.Head(), result.Payload, []byte("}")), true)
	}
	var err error
	var buffer, quoted []byte
	write := func(text []byte) {
		if err == nil {
			buffer = cmdline.AppendSafeJSON(buffer[:0], text)
			_, err = c.Stdout.Write(buffer)
		}
	}
	write(result.Head())
	eachChunk(result.Payload, write)
	if string(result.Payload) == "null" {
		write([]byte(`,"payloadJSON":null}` + "\n"))
		return err
	}
	write([]byte(`,"payloadJSON":"`))
	eachChunk(result.Payload, func(chunk []byte) {
		if needsQuoting(chunk) {
			quoted = peerjson.AppendQuoted(quoted[:0], chunk)
			chunk = quoted[1 : len(quoted)-1]
		}
		write(chunk)
	})
	write([]byte("\"}\n"))
	return err
}

// needsQuoting reports whether a piece of valid JSON must change inside a
// string. Base64 need not, and searching is much faster than quoting.
func needsQuoting(json []byte) bool {
	return slices.ContainsFunc([]byte("\"\\\t\r\n"), func(b byte) bool { return bytes.IndexByte(json, b) >= 0 })
}

// eachChunk passes text on in pieces of whole characters.
func eachChunk(text []byte, use func([]byte)) {
	for len(text) > 0 {
		n := min(len(text), 64<<10)
		for n < len(text) && !utf8.RuneStart(text[n]) {
			n++
		}
		use(text[:n])
		text = text[n:]
	}
}
