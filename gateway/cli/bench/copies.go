package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"
)

// copies times a large file to a node host and back, beside scp and the disk alone.
func (b *bench) copies(ctx context.Context) error {
	dir, err := os.MkdirTemp(b.scratch, "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	source, target := filepath.Join(dir, "source"), filepath.Join(dir, "target")
	size := int64(b.copyMiB) << 20
	// Noise does not compress. It is on the disk beforehand, so that writing it back slows no copy.
	if err := writeDurably(source, rand.Reader, size); err != nil {
		return err
	}
	var sshd *sshServer
	if findSSHServer() == "" || findProgram(scp) == "" {
		skip(scp, "Debian has it in openssh-client and openssh-server")
	} else {
		if sshd, err = b.startSSH(ctx); err != nil {
			return err
		}
		defer sshd.stop()
	}

	remote := nodeID(0) + ":"
	for range b.rounds {
		for _, way := range []struct{ name, from, to string }{{"to", source, remote + target}, {"from", remote + source, target}} {
			label := fmt.Sprintf("%d MiB %s a node", b.copyMiB, way.name)
			if err := b.measureCopy(ctx, label, dir, way.from, way.to); err != nil {
				return err
			}
			if err := removeCopy(target, size); err != nil {
				return err
			}
			if err := b.measureDisk(label, source, target, size); err != nil {
				return err
			}
			if sshd == nil {
				continue
			}
			if err := b.measureSCP(ctx, label, sshd, way.from, way.to, target); err != nil {
				return err
			}
			if err := removeCopy(target, size); err != nil {
				return err
			}
		}
	}
	return nil
}

// These end the names of rows that have nodegate's one figure beside another peer's.
const (
	besideSync = ", beside scp and then a sync of that file"
	besideDisk = ", beside a write and fsync of those bytes"
)

// measureSCP times scp to its exit, and also until the copy is on the disk, as ours is.
func (b *bench) measureSCP(ctx context.Context, label string, sshd *sshServer, from, to, target string) error {
	took, err := timeProgram(ctx, io.Discard, scp, "-F", sshd.config, from, to)
	if err != nil {
		return err
	}
	began := time.Now()
	file, err := os.OpenFile(target, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	err = errors.Join(file.Sync(), file.Close())
	b.report.addTime(scp, label+besideSync, took+time.Since(began))
	b.report.addTime(scp, label, took)
	return err
}

// measureDisk times a durable copy with no network, cipher or hash.
func (b *bench) measureDisk(label, source, target string, size int64) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	began := time.Now()
	if err := writeDurably(target, file, size); err != nil {
		return err
	}
	b.report.addTime(disk, label+besideDisk, time.Since(began))
	return removeCopy(target, size)
}

// measureCopy times "nodes cp" with fresh processes, and notes how each of them grew.
func (b *bench) measureCopy(ctx context.Context, label, dir, from, to string) error {
	const lookEvery = 20 * time.Millisecond
	fleet, err := b.startHosts(ctx, 1, []string{"file.get", "file.put", "system.run"}, "--allow-files", dir, "--allow-run", "sleep")
	if err != nil {
		return err
	}
	defer fleet.stop()
	_, idleCLI, err := fleet.watchCLI(ctx, io.Discard, lookEvery, "nodes", "run", "--", "sleep", "0.3")
	if err != nil {
		return err
	}
	gateway, host := fleet.gateway, fleet.hosts[0]
	idleGateway, idleHost := gateway.memory("VmRSS"), host.memory("VmRSS")

	took, peakCLI, err := fleet.watchCLI(ctx, io.Discard, lookEvery, "nodes", "cp", from, to)
	if err != nil {
		return err
	}
	for _, row := range []string{label, label + besideSync, label + besideDisk} {
		b.report.addTime(ours, row, took)
	}
	b.report.add(ours, label+": the CLI's growth", "MiB", max(peakCLI-idleCLI, 0))
	b.report.add(ours, label+": the gateway's growth", "MiB", (gateway.memory("VmHWM")-idleGateway)/1024)
	b.report.add(ours, label+": the node host's growth", "MiB", (host.memory("VmHWM")-idleHost)/1024)
	return nil
}

// writeDurably makes a file, which is on the disk at the return.
func writeDurably(path string, from io.Reader, size int64) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	// As a bare Writer, the file cannot share the source's blocks in place of writing them.
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, io.LimitReader(from, size), make([]byte, 1<<20))
	return errors.Join(err, file.Sync(), file.Close())
}

// removeCopy fails unless the copy had the right size.
func removeCopy(path string, size int64) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if info.Size() != size {
		return fmt.Errorf("the copy has %d bytes, not %d", info.Size(), size)
	}
	return os.Remove(path)
}
