package cli

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/gateway/control/api"
)

func (c *cli) backupCommand() *cobra.Command {
	return command("backup FILE", "Save the running gateway's state, keys and all, as a .tar.gz", cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
		// An earlier backup of that name stays until this one is whole.
		draft, err := os.CreateTemp(filepath.Dir(args[0]), ".backup-")
		if err != nil {
			return err
		}
		defer os.Remove(draft.Name())
		err = follow(ctx, c, api.Backup, api.None{}, func(chunk api.Chunk) error {
			_, err := draft.Write(chunk.Data)
			return err
		})
		if err = cmp.Or(err, draft.Sync(), draft.Close()); err != nil {
			return err
		}
		if err := os.Rename(draft.Name(), args[0]); err != nil {
			return err
		}
		return c.print(map[string]string{"path": args[0]}, func() {
			c.printf("Saved %s. To restore it, unpack it with tar into an empty state folder.", args[0])
		})
	})
}
