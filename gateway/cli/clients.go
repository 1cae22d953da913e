package cli

import (
	"context"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/hint"
)

func (c *cli) clientsCommand() *cobra.Command {
	onClient := func(use, short string, op api.Operation[api.DeviceParams, api.Device], done string) *cobra.Command {
		return command(use, short, cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
			return show(ctx, c, op, api.DeviceParams{DeviceID: args[0]}, func(client api.Device) {
				c.printf(done, client.DeviceID)
				c.warn(client.Warnings)
			})
		})
	}
	listing := command("list", "List the clients that are or were trusted", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		return show(ctx, c, api.ListDevices, api.None{}, c.printClients)
	})
	listing.Example = "  nodegate clients list"
	trust := onClient("trust CLIENT", "Let a client's tokens work", api.TrustDevice, "%q is trusted.")
	trust.Example = "  nodegate clients trust laptop"
	revoke := onClient("revoke CLIENT", "Close a client's connections, and end all its tokens so far", api.RevokeDevice, "Revoked %q. Its tokens are dead.")
	revoke.Example = "  nodegate clients revoke laptop"
	cmd := group("clients", "Trust and revoke clients of the control plane", listing, trust, revoke)
	cmd.Aliases = []string{"devices"}
	return cmd
}

func (c *cli) printClients(result api.Devices) {
	var rows [][]string
	for _, client := range result.Devices {
		state, since := "not trusted", client.RevokedAt
		if client.Trusted {
			state, since = "trusted", client.TrustedAt
		}
		if client.Connected {
			state += ", connected"
		}
		rows = append(rows, []string{state, c.when(since), client.DeviceID})
	}
	if rows == nil {
		c.remark(`No client is trusted. "nodegate console" signs a browser in, and "nodegate token" makes a token for a program.`)
	} else {
		c.table([]string{"STATE", "SINCE", "CLIENT"}, rows)
	}
}

func (c *cli) tokenCommand() *cobra.Command {
	var params api.TokenParams
	var scopes []string
	cmd := command("token --client CLIENT", "Print a JWT for the control plane", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		if scopes == nil && params.Allow != nil {
			scopes = []string{"execute"}
		} else if scopes == nil {
			scopes = []string{"read", "write"}
		}
		params.Scopes = asScopes(scopes)
		return show(ctx, c, api.IssueToken, params, func(token api.Token) {
			c.printf("%s", token.Token)
			c.warn(token.Warnings)
			if !token.Trusted {
				c.remark("It works once its client is trusted: %s", hint.Command("clients trust", token.DeviceID))
			}
		})
	})
	cmd.Example = "  nodegate token --client doorbell --allow porch:camera.snap --ttl 365d --trust"
	flags := cmd.Flags()
	flags.SetNormalizeFunc(deviceMeansClient)
	flags.StringVar(&params.DeviceID, "client", "", "the `id` of the client that will hold it")
	_ = cmd.MarkFlagRequired("client") // It exists.
	flags.StringSliceVar(&scopes, "scope", nil, "its `scopes`: read, write, execute, admin, refresh (default read,write; with --allow, execute)")
	flags.StringArrayVar(&params.Allow, "allow", nil, "narrow commands and readings to a `node:command` or node:readings.NAME pattern; may be repeated")
	flags.Var(millis{&params.TTLMs}, "ttl", "how long it lasts (default 1h)")
	flags.BoolVar(&params.Trust, "trust", false, "trust the client too")
	showSecret := command("secret", "Print the secret with which an outside issuer signs tokens", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		return show(ctx, c, api.GetSecret, api.None{}, func(secret api.Secret) { c.printf("%s", secret.Secret) })
	})
	showSecret.Example = "  nodegate token secret"
	cmd.AddCommand(showSecret)
	return cmd
}

// deviceMeansClient makes --device another spelling of --client.
func deviceMeansClient(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	if name == "device" {
		return "client"
	}
	return pflag.NormalizedName(name)
}

func (c *cli) consoleCommand() *cobra.Command {
	var params api.LinkParams
	cmd := command("console", "Print a link that signs a browser in to the console", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		return show(ctx, c, api.ConsoleLink, params, func(link api.Invitation) {
			c.printf("%s", link.URL)
			c.remark("The link works once, and expires %s.", c.when(link.ExpiresAt))
		})
	})
	cmd.Example = `  nodegate console
  nodegate console --ttl 12h`
	cmd.Flags().Var(millis{&params.TTLMs}, "ttl", "how long the browser stays signed in after it is closed (default 1h)")
	return cmd
}
