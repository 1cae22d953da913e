// Package doctor finds out why something does not connect, with the gateway up
// or down. It changes nothing.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/chat/agent"
	"github.com/nodegate/nodegate/gateway/internal/network/certs"
	"github.com/nodegate/nodegate/gateway/internal/nodehost"
	"github.com/nodegate/nodegate/gateway/internal/release"
	"github.com/nodegate/nodegate/gateway/internal/rules"
	"github.com/nodegate/nodegate/gateway/internal/state/store"
)

// Verdict is how a check came out.
type Verdict string

// The verdicts.
const (
	OK      Verdict = "ok"
	Warning Verdict = "warning"
	Problem Verdict = "problem"
)

// Finding is the outcome of one check. Unless it is OK, it names its fix.
type Finding struct {
	Check   string  `json:"check"`
	Verdict Verdict `json:"status"`
	Message string  `json:"message"`
	Fix     string  `json:"fix,omitempty"`
}

type doctor struct {
	home     config.Home
	settings config.Config
	gateway  *api.Client
	running  *api.Status // nil if the gateway is down
	// runsOtherBuild is set if the gateway may not understand this program's questions.
	runsOtherBuild bool
	findings       []Finding
}

func (d *doctor) find(check string, verdict Verdict, fix, format string, args ...any) {
	d.findings = append(d.findings, Finding{check, verdict, fmt.Sprintf(format, args...), fix})
}

// judge reports err with its fix, or else that all is well.
func (d *doctor) judge(check string, err error, fix, well string) bool {
	if err != nil {
		d.find(check, Problem, fix, "%v", err)
	} else {
		d.find(check, OK, "", "%s", well)
	}
	return err == nil
}

// Examine checks the gateway of a state folder.
func Examine(ctx context.Context, home config.Home, gateway *api.Client) []Finding {
	d := &doctor{home: home, gateway: gateway}
	if status, err := api.GetStatus.Call(ctx, gateway, api.None{}); err == nil {
		d.running, d.home = &status, config.Home(status.Home)
		d.find("gateway", OK, "", "running as process %d, with %d of %d nodes connected", status.PID, status.Connected, status.Paired)
		if d.runsThisVersion(ctx) {
			d.find("openclaw", OK, "", "%s", status.DescribeOpenClaw())
		} else {
			d.runsOtherBuild = true
			d.find("version", Warning, "restart the gateway, so that it runs the installed program, and run doctor again to check the nodes",
				"the gateway (nodegate %s) is another build than this program (%s)", status.Version, release.Version())
		}
		d.checkServices(ctx)
	} else if node := nodehost.DescribeNodeOnly(home); node != "" {
		d.find("gateway", OK, "", "none is here. %s. Run doctor on the gateway too", node)
		d.checkNodeHost(ctx)
		d.checkFolder()
		return d.findings
	} else {
		d.find("gateway", Warning, `start it with "nodegate serve"`, "not running")
	}
	for _, warning := range d.service("mqtt").Warnings {
		d.find("mqtt", Warning, `put that right, or change the pattern and run "nodegate reload"`, "%s", warning)
	}
	if _, err := os.ReadDir(string(d.home)); errors.Is(err, fs.ErrPermission) {
		d.find("state folder", Warning, "run doctor as the gateway's user to check its files too", "%s is closed to you", d.home)
		d.checkNodes(ctx)
		return d.findings
	}
	d.checkFolder()
	var err error
	d.settings, err = config.Load(d.home, nil)
	configured := err == nil
	if configured {
		_, err = rules.Parse(d.settings.Rules)
	}
	if !d.runsOtherSettings() { // Otherwise the gateway has said what is wrong.
		d.judge("config", err, "correct that setting; docs/settings.md lists them all", "valid")
	}
	if d.checkDatabase() {
		d.checkNodes(ctx)
	}
	if configured {
		d.checkCertificate()
		d.checkAgent(ctx)
	}
	if configured && d.running == nil {
		d.checkPorts()
		d.checkTailscale(ctx)
	}
	return d.findings
}

// runsThisVersion also tries an operation, since all builds without a version are called "dev".
func (d *doctor) runsThisVersion(ctx context.Context) bool {
	_, err := api.LatestReadings.Call(ctx, d.gateway, api.ReadingsParams{Limit: 1})
	return d.running.Version == release.Version() && !api.IsUnknownOperation(err)
}

func (d *doctor) checkNodeHost(ctx context.Context) {
	if nodehost.IsRunning(ctx, d.home) {
		d.find("node host", OK, "", `running; "nodegate nodes status" on the gateway shows whether it is connected`)
	} else {
		d.find("node host", Warning, `start its service, or run "nodegate node"`, "not running")
	}
}

// runsOtherSettings reports whether config.json has changed under the gateway.
func (d *doctor) runsOtherSettings() bool { return !d.service("config").OK }

// service returns what the gateway says of one of its parts. Silence counts as well.
func (d *doctor) service(name string) api.Service {
	if d.running != nil {
		if i := slices.IndexFunc(d.running.Services, func(s api.Service) bool { return s.Name == name }); i >= 0 {
			return d.running.Services[i]
		}
	}
	return api.Service{Name: name, OK: true}
}

func (d *doctor) checkFolder() {
	switch info, err := os.Stat(string(d.home)); {
	case errors.Is(err, fs.ErrNotExist):
		d.find("state folder", OK, "", "%s will be made at the first start", d.home)
	case err != nil || !info.IsDir():
		d.find("state folder", Problem, "set NODEGATE_HOME to a folder", "%s is not usable as a folder", d.home)
	case info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows":
		d.find("state folder", Problem, "chmod 700 "+shellescape.Quote(string(d.home)), "%s is open to other users (mode %o), and holds keys", d.home, info.Mode().Perm())
	default:
		probe, err := os.CreateTemp(string(d.home), ".doctor-")
		if err == nil {
			_, err = probe.Write(make([]byte, 64<<10))
			err = errors.Join(err, probe.Close(), os.Remove(probe.Name()))
		}
		d.judge("state folder", err, "free some space, or make the folder writable", string(d.home)+" is private and writable")
	}
}

func (d *doctor) checkDatabase() bool {
	if _, err := os.Stat(d.home.Database()); errors.Is(err, fs.ErrNotExist) {
		d.find("database", OK, "", "none yet")
		return true
	}
	return d.judge("database", store.CheckWhole(d.home.Database()), "do as it says; docs/operating.md has the steps to restore a backup", "whole")
}

func (d *doctor) checkCertificate() {
	tls := d.settings.Bridge.TLS
	own := d.home.Certificate("bridge")
	if _, err := os.Stat(own); tls.Mode() == config.TLSOff {
		d.find("certificate", Warning, "remove bridge.tls.enabled", "TLS is off, so tokens cross the network in clear")
	} else if tls.CertPath == "" && errors.Is(err, fs.ErrNotExist) {
		d.find("certificate", OK, "", "one will be made at the next start")
	} else if certificate, err := certs.Load(string(tls.CertPath), string(tls.KeyPath), own); err != nil {
		d.find("certificate", Problem, "restore that very certificate from a backup, since nodes have pinned it", "%v", err)
	} else {
		d.find("certificate", OK, "", "fingerprint %s", certs.Fingerprint(certificate))
	}
}

func (d *doctor) checkAgent(ctx context.Context) {
	if d.runsOtherSettings() { // A probe would try an agent that may not be in use.
		if running := d.service("agent"); running.OK {
			d.find("agent", Warning, "apply config.json, and run doctor again", "not tried; what runs is: %s", running.Detail)
		}
		return
	}
	ctx, cancel := context.WithTimeoutCause(ctx, 30*time.Second, errors.New("the model did not answer within 30 s"))
	defer cancel()
	if err := agent.Probe(ctx, d.settings.Agent); errors.Is(err, agent.ErrNoProvider) {
		d.find("agent", OK, "", "none is set up, so there is no chat or voice")
	} else if errors.Is(err, agent.ErrNoTools) {
		d.find("agent", Warning, "turn on tool calling in the model server, or choose a model that has it", "%v", err)
	} else {
		d.judge("agent", err, "correct the agent settings in "+d.home.ConfigFile(), string(d.settings.Agent.Provider)+" is ready")
	}
}
