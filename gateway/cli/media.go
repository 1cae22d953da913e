package cli

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/media"
)

// saved describes a media file in the legacy shape.
type saved = map[string]any

// capture runs a command that gives media, and saves that in out or else in the
// temporary folder. Of the node's other fields it keeps the named ones.
func (t *typed) capture(ctx context.Context, out string, fields ...string) (saved, error) {
	if info, err := os.Stat(filepath.Dir(out)); out != "" && (err != nil || !info.IsDir()) { // Before anything is recorded in vain.
		return nil, fmt.Errorf("--out: there is no folder %s", filepath.Dir(out))
	}
	result, err := t.invoke(ctx)
	if err != nil {
		return nil, err
	}
	media, err := media.Take(result.Payload, t.known.Result)
	if err != nil {
		return nil, err
	}
	file, name := saved{"format": media.Extension}, t.known.Name
	for key, value := range media.Details {
		file[key] = value
	}
	maps.DeleteFunc(file, func(key string, _ any) bool { return !slices.Contains(fields, key) })
	if facing, ok := t.params["facing"].(string); ok {
		file["facing"], name = facing, name+"-"+facing
	}
	if t.cli.member != nil { // Save adds what makes the name unique.
		name += "-" + forFileName(t.cli.member.Name)
	}
	if file["path"], err = media.Save(out, name); err == nil && !t.cli.JSON {
		t.cli.printf("MEDIA:%s", file["path"])
	}
	return file, err
}

// forFileName returns the start of a node's name, with nothing that means something
// in a path or to a shell.
func forFileName(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return '-'
	}, fmt.Sprintf("%.32s", name))
}

// namesOneFile reports whether --out is a file rather than a folder.
func namesOneFile(out string) bool {
	info, err := os.Stat(out)
	return out != "" && (err != nil || !info.IsDir())
}

// mediaCommand builds a command that saves one file.
func (c *cli) mediaCommand(use, name string, fields ...string) *typed {
	var out string
	var silent bool
	t := c.typed(use, name, cobra.NoArgs, func(ctx context.Context, t *typed, _ []string) error {
		if t.known.Result == commands.Video {
			t.params["format"], t.params["includeAudio"] = "mp4", !silent
		} else if t.params["format"] == "jpg" {
			t.params["format"] = "jpeg"
		}
		file, err := t.capture(ctx, out, fields...)
		if err != nil {
			return err
		}
		return t.cli.print(saved{"file": file}, func() {})
	})
	outFlag(t, &out)
	if t.known.Result == commands.Video {
		t.Flags().BoolVar(&silent, "no-audio", false, "record no sound")
	}
	return t
}

func outFlag(t *typed, out *string) {
	t.Flags().StringVar(out, "out", "", "the `file` or folder to save in (default the temporary folder)")
	t.PreRunE = func(*cobra.Command, []string) error {
		if t.nodes.isMany() && namesOneFile(*out) {
			return fmt.Errorf("--out: several nodes need a folder to save in, and %s is not one", *out)
		}
		return nil
	}
}

func (c *cli) screenCommand() *cobra.Command {
	record := c.mediaCommand("record", "screen.record", "durationMs", "fps", "screenIndex", "hasAudio")
	record.Example = "  nodegate nodes screen record --node mac --duration 30s --no-audio --out screen.mp4"
	return group("screen", "Use a node's screen", record.flag("screen", "screenIndex", "0").flag("duration", "durationMs", "10s").flag("fps", "fps", "10").Command)
}
