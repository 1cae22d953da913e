package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
)

func (c *cli) canvasCommand() *cobra.Command {
	navigate := c.typed("navigate URL", "canvas.navigate", cobra.ExactArgs(1), func(ctx context.Context, t *typed, args []string) error {
		t.params["url"] = args[0]
		return t.confirm(ctx, "canvas navigate ok")
	})
	navigate.Example = "  nodegate nodes canvas navigate --node phone https://example.com/dashboard"
	snapshot := c.mediaCommand("snapshot", "canvas.snapshot", "format").flag("format", "format", "jpg").flag("max-width", "maxWidth", "").flag("quality", "quality", "")
	snapshot.Example = `  nodegate nodes canvas snapshot --node phone --out canvas.jpg
  nodegate nodes canvas snapshot --node phone --format png --max-width 800 --out canvas.png`
	hide := c.typed("hide", "canvas.hide", cobra.NoArgs, confirms("canvas hide ok")).Command
	hide.Example = "  nodegate nodes canvas hide --node phone"
	reset := c.typed("reset", "canvas.a2ui.reset", cobra.NoArgs, confirms("canvas a2ui reset ok")).Command
	reset.Example = "  nodegate nodes canvas a2ui reset --node phone"
	return group("canvas", "Use a node's canvas", c.presentCommand(), navigate.Command, c.evalCommand(), snapshot.Command, hide,
		group("a2ui", "Draw on the canvas with A2UI v0.8", c.pushCommand(), reset))
}

func (c *cli) presentCommand() *cobra.Command {
	placement := map[string]any{}
	t := c.typed("present", "canvas.present", cobra.NoArgs, func(ctx context.Context, t *typed, _ []string) error {
		if len(placement) > 0 {
			t.params["placement"] = placement
		}
		return t.confirm(ctx, "canvas present ok")
	})
	t.Example = `  nodegate nodes canvas present --node phone --target index.html
  nodegate nodes canvas present --node mac --target https://example.com --width 800 --height 600`
	for _, name := range []string{"x", "y", "width", "height"} {
		t.Flags().Var(paramFlag{placement, commands.Param{Name: name, Type: commands.Number}}, name, "the window's "+name+", on a Mac")
	}
	return t.flag("target", "url", "").Command
}

func (c *cli) evalCommand() *cobra.Command {
	cmd := c.typed("eval [JS]", "canvas.eval", cobra.MaximumNArgs(1), func(ctx context.Context, t *typed, args []string) error {
		if len(args) > 0 {
			t.params["javaScript"] = args[0]
		}
		var value struct {
			Result string `json:"result"`
		}
		result, err := t.invokeInto(ctx, &value)
		if err != nil {
			return err
		}
		if t.cli.JSON {
			return t.cli.printResult(result)
		}
		fmt.Fprintln(passingOn(t.cli.Stdout), value.Result)
		return nil
	}).flag("js", "javaScript", "").Command
	cmd.Example = "  nodegate nodes canvas eval --node phone 'document.title'"
	return cmd
}

func (c *cli) pushCommand() *cobra.Command {
	var file, text string
	t := c.typed("push", "canvas.a2ui.pushJSONL", cobra.NoArgs, func(ctx context.Context, t *typed, _ []string) (err error) {
		lines := []byte(commands.TextSurface(text))
		if (file == "") == (text == "") {
			return errors.New("give either --jsonl or --text")
		}
		if file != "" {
			lines, err = t.cli.readText(file)
		}
		count, invalid := commands.CheckA2UI(lines)
		if err = cmp.Or(err, invalid); err != nil {
			return fmt.Errorf("--jsonl %s: %w", file, err)
		}
		t.params["jsonl"] = strings.ReplaceAll(string(lines), "\r\n", "\n")
		return t.confirm(ctx, fmt.Sprintf("canvas a2ui push ok (v0.8, %d messages)", count))
	})
	t.Example = `  nodegate nodes canvas a2ui push --node phone --text "Dinner is ready"
  nodegate nodes canvas a2ui push --node phone --jsonl dashboard.jsonl`
	t.Flags().StringVar(&file, "jsonl", "", "a `file` with one message a line, or - for stdin")
	t.Flags().StringVar(&text, "text", "", "show just this `text`")
	return t.Command
}
