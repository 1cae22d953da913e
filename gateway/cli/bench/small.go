package bench

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/process"
)

// restTime is how long a host is left alone before its memory is read.
const restTime = 6 * time.Second

// smallNode measures the memory of the node host in each of the two programs.
func (b *bench) smallNode(ctx context.Context) error {
	for range b.rounds {
		for _, program := range []string{b.small, b.nodegate} {
			if err := b.hostMemory(ctx, program); err != nil {
				return fmt.Errorf("%s: %w", program, err)
			}
		}
	}
	return nil
}

func (b *bench) hostMemory(ctx context.Context, program string) error {
	dir, err := os.MkdirTemp(b.scratch, "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	fleet, err := b.startHostsOf(ctx, program, 1, []string{"file.get", "file.put", "system.run"}, "--allow-files", dir, "--allow-run", "uname")
	if err != nil {
		return err
	}
	defer fleet.stop()
	note := func(what, field string) {
		b.report.add(ours, filepath.Base(program)+" node: "+what, "MiB", fleet.hosts[0].memory(field)/1024)
	}
	time.Sleep(restTime)
	note("resident, connected and idle", "VmRSS")
	note("of that, not pages of its file", "RssAnon")
	if err := fleet.workFirstHost(ctx, program, dir); err != nil {
		return err
	}
	time.Sleep(restTime)
	note("resident after work", "VmRSS")
	note("of that after work, not pages of its file", "RssAnon")
	note("resident at the peak", "VmHWM")
	return nil
}

// workFirstHost has a host run 200 programs, report 1,000 readings, and take and give 20 MiB in dir.
func (f *hostFleet) workFirstHost(ctx context.Context, program, dir string) error {
	id := nodeID(0)
	operator := api.Local(f.home.Socket())
	defer operator.Close()
	for range 200 {
		run := api.InvokeParams{Node: id, Command: "system.run", Params: []byte(`{"command":["uname","-a"]}`)}
		if _, err := api.Invoke.Call(ctx, operator, run); err != nil {
			return err
		}
	}
	emit := process.Command(ctx, program, "emit", "--home", f.home.Path(id), "temperature", "-")
	emit.Stdin = strings.NewReader(strings.Repeat("21.5\n", 1000))
	if output, err := emit.CombinedOutput(); err != nil {
		return fmt.Errorf("emit: %w: %s", err, output)
	}
	local, remote := filepath.Join(dir, "local"), id+":"+filepath.Join(dir, "remote")
	if err := os.WriteFile(local, make([]byte, 20<<20), 0o600); err != nil {
		return err
	}
	if _, err := f.runCLI(ctx, io.Discard, "nodes", "cp", local, remote); err != nil {
		return err
	}
	_, err := f.runCLI(ctx, io.Discard, "nodes", "cp", remote, local+".back")
	return err
}
