package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/hint"
)

func (c *cli) devicesCommand() *cobra.Command {
	onDevice := func(use, short string, op api.Operation[api.DeviceParams, api.Device], done string) *cobra.Command {
		return command(use, short, cobra.ExactArgs(1), func(ctx context.Context, args []string) error {
			return show(ctx, c, op, api.DeviceParams{DeviceID: args[0]}, func(device api.Device) {
				c.printf(done, device.DeviceID)
				c.warn(device.Warnings)
			})
		})
	}
	listing := command("list", "List the devices that are or were trusted", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		return show(ctx, c, api.ListDevices, api.None{}, c.printDevices)
	})
	listing.Example = "  nodegate devices list"
	trust := onDevice("trust DEVICE", "Let a device's tokens work", api.TrustDevice, "%q is trusted.")
	trust.Example = "  nodegate devices trust laptop"
	revoke := onDevice("revoke DEVICE", "Close a device's sockets, and kill all its tokens so far", api.RevokeDevice, "Revoked %q. Its tokens are dead.")
	revoke.Example = "  nodegate devices revoke laptop"
	return group("devices", "Trust and revoke clients of the control plane", listing, trust, revoke)
}

func (c *cli) printDevices(result api.Devices) {
	var rows [][]string
	for _, device := range result.Devices {
		state, since := "not trusted", device.RevokedAt
		if device.Trusted {
			state, since = "trusted", device.TrustedAt
		}
		if device.Connected {
			state += ", connected"
		}
		rows = append(rows, []string{state, c.when(since), device.DeviceID})
	}
	if rows == nil {
		c.remark(`No device is trusted. "nodegate console" signs a browser in, and "nodegate token" makes a token for a program.`)
	} else {
		c.table([]string{"STATE", "SINCE", "DEVICE"}, rows)
	}
}

func (c *cli) tokenCommand() *cobra.Command {
	var params api.TokenParams
	var scopes []string
	cmd := command("token --device DEVICE", "Print a JWT for the control plane", cobra.NoArgs, func(ctx context.Context, _ []string) error {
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
				c.remark("It works once its device is trusted: %s", hint.Command("devices trust", token.DeviceID))
			}
		})
	})
	cmd.Example = "  nodegate token --device doorbell --allow porch:camera.snap --ttl 365d --trust"
	flags := cmd.Flags()
	flags.StringVar(&params.DeviceID, "device", "", "the `id` of the device that will hold it")
	_ = cmd.MarkFlagRequired("device") // It exists.
	flags.StringSliceVar(&scopes, "scope", nil, "its `scopes`: read, write, execute, admin, refresh (default read,write; with --allow, execute)")
	flags.StringArrayVar(&params.Allow, "allow", nil, "narrow commands and readings to a `node:command` or node:readings.NAME pattern; may be repeated")
	flags.Var(millis{&params.TTLMs}, "ttl", "how long it lasts (default 1h)")
	flags.BoolVar(&params.Trust, "trust", false, "trust the device too")
	showSecret := command("secret", "Print the secret with which an outside issuer signs tokens", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		return show(ctx, c, api.GetSecret, api.None{}, func(secret api.Secret) { c.printf("%s", secret.Secret) })
	})
	showSecret.Example = "  nodegate token secret"
	cmd.AddCommand(showSecret)
	return cmd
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
