package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/process"
)

// server is a program under test, on loopback.
type server struct {
	cmd     *exec.Cmd
	address string
	// startup is how long it took until it accepted a connection.
	startup    time.Duration
	complaints process.Tail
}

// start runs a program. In its arguments, PORT stands for a free port.
func start(ctx context.Context, env []string, program string, args ...string) (*server, error) {
	probe, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &server{address: probe.Addr().String()}
	_ = probe.Close()
	_, port, _ := net.SplitHostPort(s.address)
	s.cmd = process.Command(ctx, program)
	for _, arg := range args {
		s.cmd.Args = append(s.cmd.Args, strings.ReplaceAll(arg, "PORT", port))
	}
	s.cmd.Env, s.cmd.Stderr = append(os.Environ(), env...), &s.complaints

	began := time.Now()
	if err := s.cmd.Start(); err != nil {
		return nil, err
	}
	for ; time.Since(began) < time.Minute && ctx.Err() == nil; time.Sleep(200 * time.Microsecond) {
		if conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.address); err == nil {
			s.startup = time.Since(began)
			return s, conn.Close()
		}
	}
	s.stop()
	return nil, s.complaints.Explain(fmt.Errorf("%s did not begin to listen", program))
}

func (s *server) stop() {
	if s.cmd.Process.Signal(os.Interrupt) != nil {
		_ = s.cmd.Process.Kill()
	}
	_ = s.cmd.Wait() // Its status is of no interest.
}

// memory returns a figure of /proc/PID/status in KiB: VmRSS now, or its peak
// VmHWM. Other systems than Linux give 0.
func (s *server) memory(field string) float64 { return memoryOf(s.cmd.Process.Pid, field) }

// residentWithChildren adds up the VmRSS of a process and all that descend from it.
func residentWithChildren(pid int) float64 {
	sum := memoryOf(pid, "VmRSS")
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid)) // The pattern is valid.
	for _, list := range lists {
		children, _ := os.ReadFile(list) // A thread may have ended.
		for field := range strings.FieldsSeq(string(children)) {
			child, _ := strconv.Atoi(field) // It is digits.
			sum += residentWithChildren(child)
		}
	}
	return sum
}

func memoryOf(pid int, field string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	match := regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(status)
	if match == nil {
		return 0
	}
	size, _ := strconv.ParseFloat(string(match[1]), 64) // It is digits.
	return size
}

// cpuTime returns the processor time that it has used, on Linux.
func (s *server) cpuTime() time.Duration {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", s.cmd.Process.Pid))
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) < 13 {
		return 0
	}
	user, _ := strconv.Atoi(string(fields[11]))
	system, _ := strconv.Atoi(string(fields[12]))
	return time.Duration(user+system) * 10 * time.Millisecond
}

// serveEcho is the floor: the least that a Go server can do.
func serveEcho(address string) error {
	listener, err := (&net.ListenConfig{KeepAlive: -1}).Listen(context.Background(), "tcp", address)
	for err == nil {
		var conn net.Conn
		if conn, err = listener.Accept(); err == nil {
			go echo(conn)
		}
	}
	return errors.Join(errors.New("the echo server stopped"), err)
}

func echo(conn net.Conn) {
	defer conn.Close()
	buffer := make([]byte, 512)
	for {
		n, err := conn.Read(buffer)
		if err != nil {
			return
		}
		if _, err := conn.Write(buffer[:n]); err != nil {
			return
		}
		if n == len(buffer) && n < 32<<10 {
			buffer = make([]byte, 2*n)
		}
	}
}
