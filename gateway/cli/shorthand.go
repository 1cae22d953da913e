package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/gateway/internal/cmdline"
)

// These are short names for the parts of cmdline that nearly every command uses.

type exitStatus = cmdline.ExitStatus

func command(use, short string, args cobra.PositionalArgs, run func(ctx context.Context, args []string) error) *cobra.Command {
	return cmdline.Command(use, short, args, run)
}

func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	return cmdline.Group(use, short, commands...)
}

func safe(text string) string { return cmdline.Safe(text) }

func (o *output) print(value any, text func()) error { return o.Print(value, text) }
func (o *output) printf(format string, args ...any)  { o.Printf(format, args...) }
func (o *output) remark(format string, args ...any)  { o.Remark(format, args...) }
