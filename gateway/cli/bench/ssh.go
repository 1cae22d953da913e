package bench

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/process"
)

// skip says that a peer is not measured.
func skip(peer, remedy string) { fmt.Fprintf(os.Stderr, "skipped: %s is missing (%s)\n", peer, remedy) }

// findProgram returns the path of the first of the names that is installed, or "".
func findProgram(names ...string) string {
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}

// findSSHServer returns the path of sshd, or "" if it or its client is missing.
func findSSHServer() string {
	if findProgram("ssh") == "" {
		return ""
	}
	return findProgram("sshd", "/usr/sbin/sshd")
}

// sshServer is a real sshd on loopback. Its keys, settings and port are its own.
type sshServer struct {
	*server
	dir string
	// config is the file of settings in which every host name leads to this server.
	config string
}

func (b *bench) startSSH(ctx context.Context) (*sshServer, error) {
	dir, err := os.MkdirTemp(b.scratch, "")
	if err != nil {
		return nil, err
	}
	for _, key := range []string{"host", "user"} {
		if _, err := timeProgram(ctx, io.Discard, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", filepath.Join(dir, key)); err != nil {
			return nil, err
		}
	}
	if os.Geteuid() == 0 {
		_ = os.Mkdir("/run/sshd", 0o755) //nolint:gosec // Under root, sshd wants this empty folder, and says so.
	}
	// With a home of its own, the shell spends no time on the user's startup files.
	const serverSettings = "ListenAddress 127.0.0.1\nHostKey %[1]s/host\nAuthorizedKeysFile %[1]s/user.pub\nSetEnv HOME=%[1]s\n" +
		"AuthenticationMethods publickey\nPidFile none\nStrictModes no\nPermitUserRC no\nLogLevel ERROR\nSubsystem sftp internal-sftp\n"
	settings := filepath.Join(dir, "sshd_config")
	if err := os.WriteFile(settings, fmt.Appendf(nil, serverSettings, dir), 0o600); err != nil {
		return nil, err
	}
	running, err := start(ctx, nil, findSSHServer(), "-D", "-e", "-f", settings, "-p", "PORT")
	if err != nil {
		return nil, err
	}
	s := &sshServer{server: running, dir: dir, config: filepath.Join(dir, "ssh_config")}
	const clientSettings = "HostName 127.0.0.1\nPort %[2]s\nIdentityFile %[1]s/user\nIdentitiesOnly yes\nIdentityAgent none\nBatchMode yes\n" +
		"UserKnownHostsFile %[1]s/known_hosts\nStrictHostKeyChecking accept-new\nControlPath %[1]s/%%n\nLogLevel ERROR\n"
	_, port, _ := net.SplitHostPort(running.address)
	if err := os.WriteFile(s.config, fmt.Appendf(nil, clientSettings, dir, port), 0o600); err != nil {
		s.stop()
		return nil, err
	}
	return s, nil
}

// keepOpen opens the connection that later clients of a host name share.
func (s *sshServer) keepOpen(ctx context.Context, host string) (*server, error) {
	master := &server{cmd: process.Command(ctx, "ssh", "-F", s.config, "-M", "-N", host)}
	master.cmd.Stderr = &master.complaints
	if err := master.cmd.Start(); err != nil {
		return nil, err
	}
	if !eventually(ctx, func() bool { return only(os.Stat(filepath.Join(s.dir, host))) == nil }) {
		master.stop()
		return nil, master.complaints.Explain(cmp.Or(ctx.Err(), fmt.Errorf("ssh did not connect to %s", s.address)))
	}
	return master, nil
}

// eventually reports whether something comes true within a minute.
func eventually(ctx context.Context, holds func() bool) bool {
	for keepOn := during(time.Minute); keepOn() && ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		if holds() {
			return true
		}
	}
	return false
}

// timeProgram times a program as a whole process.
func timeProgram(ctx context.Context, stdout io.Writer, program string, args ...string) (time.Duration, error) {
	var complaints process.Tail
	cmd := process.Command(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = stdout, &complaints
	began := time.Now()
	if err := cmd.Run(); err != nil {
		return 0, complaints.Explain(fmt.Errorf("%s: %w", program, err))
	}
	return time.Since(began), nil
}
