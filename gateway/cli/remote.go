package cli

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/nodegate/nodegate/gateway/client"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/nodehost"
)

// systemSocket is that of the packaged gateway, open to the group nodegate.
const systemSocket = "/run/nodegate/control.sock"

var (
	// gatewayOnly are the commands that need the gateway's own machine. They fail
	// when a URL is set, since its user means another gateway than they would act on.
	gatewayOnly = []string{"token", "console", "backup", "doctor", "import"}
	// gatewayless are the commands that call no operation. They ignore the variables,
	// which may be in a shell's profile.
	gatewayless = []string{"serve", "node", "emit", "service", "discover", "version", "help", "completion", cobra.ShellCompRequestCmd}
)

// remote names a gateway elsewhere. Once a command runs, url is empty unless it uses one.
type remote struct{ url, tokenFile, pin string }

func (r *remote) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&r.url, "url", "", "the control `URL` of a gateway elsewhere (default $NODEGATE_URL)")
	flags.StringVar(&r.tokenFile, "token-file", "", "a `file` that holds a token for that gateway (default $NODEGATE_TOKEN_FILE)")
	flags.StringVar(&r.pin, "tls-fingerprint", "", "accept its control port's certificate by this `SHA-256` (default $NODEGATE_TLS_FINGERPRINT)")
}

// client returns the process's one client. Closing it does nothing.
func (c *cli) client() *api.Client { return c.gateway }

// chooseClient decides which gateway a command means. It connects to none.
func (c *cli) chooseClient(cmd *cobra.Command) error {
	name := topCommand(cmd).Name()
	flags := c.remote
	if cmd.Root().PersistentFlags().Changed("url") && flags.url == "" {
		return errors.New("--url is empty: give the gateway's URL, or leave the flag out for this machine's gateway")
	}
	if slices.Contains(gatewayless, name) {
		if flags != (remote{}) {
			return fmt.Errorf("%q takes no --url, --token-file or --tls-fingerprint: those are for commands that operate a gateway", cmd.CommandPath())
		}
		return nil
	}
	c.remote = remote{
		url:       strings.TrimSpace(cmp.Or(flags.url, os.Getenv("NODEGATE_URL"))),
		tokenFile: cmp.Or(flags.tokenFile, os.Getenv("NODEGATE_TOKEN_FILE")),
		pin:       cmp.Or(flags.pin, os.Getenv("NODEGATE_TLS_FINGERPRINT")),
	}
	via := "cli"
	if name == "mcp" {
		via = "mcp"
	}
	switch {
	case c.remote.url == "" && flags != (remote{}):
		return errors.New("--token-file and --tls-fingerprint need --url or NODEGATE_URL")
	case c.remote.url == "":
		c.gateway = api.Local(c.localSocket()).Shared(via)
		return nil
	case slices.Contains(gatewayOnly, name):
		return fmt.Errorf("%q works only on the gateway's own machine: run it there, without --url and with NODEGATE_URL unset", cmd.CommandPath())
	case flags.url == "" && c.homeFlag != "":
		return errors.New("--home names a gateway on this machine, and NODEGATE_URL one elsewhere: drop one of them")
	}
	token, err := c.readToken()
	if err != nil {
		return err
	}
	gateway, err := api.Remote(c.remote.url, token, opensslLabel.ReplaceAllString(c.remote.pin, ""))
	if err != nil {
		return err
	}
	c.gateway = gateway.Shared(via)
	return nil
}

// opensslLabel is what openssl prints before a fingerprint.
var opensslLabel = regexp.MustCompile(`(?i)^sha256 fingerprint=`)

// topCommand returns the child of the root that cmd is or is under.
func topCommand(cmd *cobra.Command) *cobra.Command {
	for cmd.HasParent() && cmd.Parent().HasParent() {
		cmd = cmd.Parent()
	}
	return cmd
}

// localSocket is that of the user's own gateway, or the system's if they have none.
func (c *cli) localSocket() string {
	if c.homeFlag+os.Getenv("NODEGATE_HOME") == "" && !pathExists(c.home.Database()) && pathExists(filepath.Dir(systemSocket)) {
		return systemSocket
	}
	return c.home.Socket()
}

func pathExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

var jwtShape = regexp.MustCompile(`^[\w=-]+\.[\w=-]+\.[\w=-]+$`)

// readToken never shows the file's text, which may be some other secret.
func (c *cli) readToken() (string, error) {
	path := c.remote.tokenFile
	if path == "" {
		return "", errors.New(`a gateway elsewhere needs --token-file or NODEGATE_TOKEN_FILE: "nodegate token" on the gateway prints what goes in that file`)
	}
	if jwtShape.MatchString(path) && strings.HasPrefix(path, "eyJ") {
		return "", errors.New("--token-file and NODEGATE_TOKEN_FILE take the path of a file, not the token itself")
	}
	text, err := c.readText(path)
	if err != nil {
		return "", fmt.Errorf("cannot read the token file: %w", err)
	}
	token := strings.TrimSpace(string(text))
	if !jwtShape.MatchString(token) {
		return "", fmt.Errorf(`the token file %s must hold only the one line that "nodegate token" prints`, path)
	}
	return token, nil
}

// explain adds what to do about a failure to reach the gateway.
func (c *cli) explain(err error) error {
	advice := c.localAdvice
	if c.remote.url != "" {
		advice = c.remoteAdvice
	}
	if text := cmp.Or(versionAdvice(err), advice(err)); text != "" {
		return fmt.Errorf("%w\n%s", err, text)
	}
	return err
}

func versionAdvice(err error) string {
	if api.IsUnknownOperation(err) {
		return "The gateway's version differs from this program's. Install the same release for both, and restart the gateway"
	}
	return ""
}

func (c *cli) localAdvice(err error) string {
	switch {
	case !errors.Is(err, api.ErrNoGateway):
		return ""
	case errors.Is(err, fs.ErrPermission):
		return "It is another user's. For the system's gateway, join the group nodegate and log in again"
	}
	if node := nodehost.DescribeNodeOnly(c.home); node != "" {
		return node + ". Run this command on the gateway, or give its control port with --url"
	}
	return fmt.Sprintf(`Start one with "nodegate serve", or set NODEGATE_HOME if its state is not in %s. For a gateway elsewhere, give --url`, c.home)
}

func (c *cli) remoteAdvice(err error) string {
	const (
		ports       = `The URL needs the control port (18788 by default), not the bridge's (18790): "nodegate status" on the gateway shows it as "control"`
		fingerprint = "The control port has a certificate of its own, not the bridge's. On the gateway, this prints its fingerprint:\n" +
			"  openssl x509 -noout -fingerprint -sha256 -in ~/.nodegate/tls/control.pem"
	)
	refusal, refused := errors.AsType[*api.Error](err)
	_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case refused && (refusal.Code == api.CodeTokenExpired || refusal.Code == api.CodeUnauthorized):
		return fmt.Sprintf(`Make a new one on that gateway with "nodegate token --client CLIENT --ttl 30d", and save it in %s`, c.remote.tokenFile)
	case errors.Is(err, api.ErrPlaintext):
		return "Set control.tls.enabled on the gateway and use https://, or reach it through Tailscale or an SSH tunnel"
	case errors.Is(err, api.ErrNoGateway):
		return "Check that it is running, and that its control.bind lets this machine in. " + ports
	case errors.Is(err, api.ErrNotControlPort):
		return ports + ", with http:// or https://"
	case errors.Is(err, http.ErrSchemeMismatch):
		return "That port has no TLS: use http://, or set control.tls.enabled on the gateway"
	case errors.Is(err, client.ErrWrongCertificate):
		return "The token was not sent. " + ports + ".\n" + fingerprint
	case unverified:
		return "To accept the certificate that the gateway has made, give --tls-fingerprint.\n" + fingerprint
	}
	return ""
}
