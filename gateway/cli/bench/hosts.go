package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/process"
)

// hostFleet is a gateway with real node hosts, which are connected over TLS.
type hostFleet struct {
	*gatewayHome
	gateway *server
	hosts   []*server
}

// startHosts starts a gateway, and node hosts that have the flags and are granted the commands.
func (b *bench) startHosts(ctx context.Context, count int, commands []string, flags ...string) (*hostFleet, error) {
	return b.startHostsOf(ctx, b.nodegate, count, commands, flags...)
}

// startHostsOf is startHosts with hosts that run the given program.
func (b *bench) startHostsOf(ctx context.Context, program string, count int, commands []string, flags ...string) (*hostFleet, error) {
	home, err := b.newHome(ctx, 0)
	if err != nil {
		return nil, err
	}
	f := &hostFleet{gatewayHome: home}
	if f.gateway, err = home.start(ctx); err != nil {
		return nil, err
	}
	if err := f.addHosts(ctx, program, count, commands, flags); err != nil {
		f.stop()
		return nil, err
	}
	return f, nil
}

func (f *hostFleet) addHosts(ctx context.Context, program string, count int, commands, flags []string) error {
	operator := api.Local(f.home.Socket())
	defer operator.Close()
	for node := range count {
		id := nodeID(node)
		added, err := api.Add.Call(ctx, operator, api.AddParams{NodeID: id, Commands: commands})
		if err != nil {
			return err
		}
		args := []string{"node", f.gateway.address, "--home", f.home.Path(id), "--node-id", id, "--token", added.Token}
		host := &server{cmd: process.Command(ctx, program, append(args, flags...)...)}
		host.cmd.Stderr = &host.complaints
		if err := host.cmd.Start(); err != nil {
			return err
		}
		f.hosts = append(f.hosts, host)
		connected := eventually(ctx, func() bool {
			status, err := api.GetStatus.Call(ctx, operator, api.None{})
			return err == nil && status.Connected == len(f.hosts)
		})
		if !connected {
			return host.complaints.Explain(errors.New("a node host did not connect"))
		}
	}
	return nil
}

func (f *hostFleet) stop() {
	for _, host := range f.hosts {
		host.stop()
	}
	f.gateway.stop()
}

// runs times a short program on many node hosts, beside pssh with open connections.
func (b *bench) runs(ctx context.Context) error {
	fleet, err := b.startHosts(ctx, b.hosts, []string{"system.run"}, "--allow-run", "uname")
	if err != nil {
		return err
	}
	defer fleet.stop()
	runners := map[string]func(stdout io.Writer) (time.Duration, error){
		ours: func(stdout io.Writer) (time.Duration, error) {
			return fleet.runCLI(ctx, stdout, "nodes", "run", "--all", "--", "uname", "-a")
		},
	}

	if program := findProgram("parallel-ssh", "pssh"); program == "" || findSSHServer() == "" {
		skip(pssh, "Debian has it in pssh, openssh-client and openssh-server")
	} else {
		sshd, err := b.startSSH(ctx)
		if err != nil {
			return err
		}
		defer sshd.stop()
		args := []string{"--inline", "--par", strconv.Itoa(api.DefaultParallel), "--extra-arg", "-F" + sshd.config}
		for node := range b.hosts {
			master, err := sshd.keepOpen(ctx, nodeID(node))
			if err != nil {
				return err
			}
			defer master.stop()
			args = append(args, "--host", nodeID(node))
		}
		runners[pssh] = func(stdout io.Writer) (time.Duration, error) {
			return timeProgram(ctx, stdout, program, append(args, "uname -a")...)
		}
	}

	var want, printed bytes.Buffer
	if _, err := timeProgram(ctx, &want, "uname", "-a"); err != nil {
		return err
	}
	for range b.rounds * fanOutsPerServer {
		for name, run := range runners {
			printed.Reset()
			took, err := run(&printed)
			if err != nil {
				return err
			}
			if got := bytes.Count(printed.Bytes(), want.Bytes()); got != b.hosts {
				return fmt.Errorf("%s printed the output of %d hosts, not of %d", name, got, b.hosts)
			}
			b.report.addTime(name, fmt.Sprintf("uname -a on %d hosts, to the exit", b.hosts), took)
		}
	}
	return nil
}
