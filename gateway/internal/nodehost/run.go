package nodehost

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"al.essio.dev/pkg/shellescape"
	"github.com/go-json-experiment/json"
	"github.com/google/uuid"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/client"
	"github.com/nodegate/nodegate/gateway/internal/process"
)

const (
	maxRunOutput   = 200_000
	maxEventOutput = 20_000
)

type runParams struct {
	Command    []string          `json:"command"`
	Dir        string            `json:"cwd"`
	Env        map[string]string `json:"env"`
	TimeoutMs  int32             `json:"timeoutMs"`
	SessionKey string            `json:"sessionKey"`
	// Capture puts the output of a streamed run in its result, as for a plain one.
	Capture bool `json:"capture"`
}

type runResult struct {
	ExitCode *int    `json:"exitCode,omitempty"`
	TimedOut bool    `json:"timedOut"`
	Success  bool    `json:"success"`
	Stdout   string  `json:"stdout"`
	Stderr   string  `json:"stderr"`
	Error    *string `json:"error"`
	// Truncated says that output was dropped. Exact says that it was all UTF-8, which
	// JSON carries unchanged.
	Truncated bool `json:"truncated"`
	Exact     bool `json:"exact"`
	// LeftRunning says that a process in the background still had the output open.
	LeftRunning bool `json:"leftRunning,omitzero"`
}

func (h *host) run(ctx context.Context, invocation client.Invocation) ([]byte, error) {
	var params runParams
	if err := peerjson.Unmarshal(invocation.Params, &params); err != nil {
		return nil, frames.Errorf(frames.CodeInvalidRequest, "INVALID_REQUEST: %v", err)
	}
	if len(params.Command) == 0 {
		return nil, frames.Errorf(frames.CodeInvalidRequest, "INVALID_REQUEST: command required")
	}
	runID := uuid.NewString()
	emit := func(event string, more map[string]any) {
		invocation.Started() // An event may wait behind a long result, and the next invoke need not.
		payload := map[string]any{
			"host":       "node",
			"runId":      runID,
			"sessionKey": cmp.Or(params.SessionKey, "node"),
			"command":    shellescape.QuoteCommand(params.Command),
		}
		maps.Copy(payload, more)
		_ = h.node.Emit(event, peerjson.MustMarshal(payload)) // It fails only if the connection has ended, which Run reports.
	}
	program, reason, err := h.allowed(params.Command[0], params.Dir)
	if err != nil {
		emit("exec.denied", map[string]any{"reason": reason})
		return nil, err
	}
	if info, err := os.Stat(cmp.Or(params.Dir, ".")); err != nil || !info.IsDir() {
		return nil, frames.Errorf(frames.CodeInvalidRequest, "INVALID_REQUEST: the cwd %q is no folder on the node", params.Dir)
	}
	if err := h.envPolicy.check(params.Env); err != nil {
		emit("exec.denied", map[string]any{"reason": "env-not-allowed"})
		return nil, err
	}
	result := execute(ctx, program, h.programEnvironment(), params, invocation.Stream, func() { emit("exec.started", nil) })
	output := strings.TrimSpace(result.Stdout + "\n" + result.Stderr + *cmp.Or(result.Error, new(string)))
	emit("exec.finished", map[string]any{
		"exitCode": result.ExitCode,
		"timedOut": result.TimedOut,
		"success":  result.Success,
		"output":   output[max(0, len(output)-maxEventOutput):],
	})
	if ctx.Err() != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Base(program), context.Cause(ctx))
	}
	if invocation.Stream != nil && !params.Capture { // The caller has had all of it.
		result.Stdout, result.Stderr, result.Truncated, result.Exact = "", "", false, true
	}
	return json.Marshal(result, peerjson.Lenient)
}

// allowed returns the very file that was checked, which is then what runs. A
// pattern without a slash covers only what the node's own PATH leads to.
func (h *host) allowed(name, dir string) (program, reason string, err error) {
	if len(h.allowRun) == 0 {
		return "", "security=deny", errors.New("SYSTEM_RUN_DISABLED: running programs is off; the node's owner can start it with --allow-run PATTERN")
	}
	program = name
	if filepath.Base(name) == name {
		program, err = exec.LookPath(name)
	} else if !filepath.IsAbs(name) {
		program = filepath.Join(dir, name)
	}
	if err != nil {
		return "", "not-found", fmt.Errorf("SYSTEM_RUN_DENIED: there is no program %q on the node's PATH", name)
	}
	program, err = filepath.Abs(program)
	onPath, _ := exec.LookPath(filepath.Base(program))
	if err == nil && slices.ContainsFunc(h.allowRun, func(pattern string) bool {
		byPath, _ := filepath.Match(pattern, program) // The patterns were checked at the start.
		byName, _ := filepath.Match(pattern, filepath.Base(program))
		return pattern == "*" || byPath || byName && onPath == program
	}) {
		return program, "", nil
	}
	return "", "allowlist-miss", fmt.Errorf("SYSTEM_RUN_DENIED: allowlist miss; the node's owner can start it with --allow-run %s", shellescape.Quote(program))
}

// withTimeLimit bounds a program by its timeout. Without one, a streamed program may
// take any time while its caller is there.
func withTimeLimit(ctx context.Context, params runParams, stream *client.Stream) (context.Context, func()) {
	switch {
	case params.TimeoutMs > 0:
		return context.WithTimeout(ctx, time.Duration(params.TimeoutMs)*time.Millisecond)
	case stream != nil:
		return limitOrphan(ctx, stream.Lost())
	default:
		return context.WithTimeout(ctx, scriptTime)
	}
}

// execute calls started once it has tried to start the program. Stream may be nil.
func execute(ctx context.Context, program string, env []string, params runParams, stream *client.Stream, started func()) runResult {
	ctx, cancel := withTimeLimit(ctx, params, stream)
	defer cancel()
	cmd := process.Command(ctx, program, params.Command[1:]...)
	cmd.Dir, cmd.Env = params.Dir, env
	for name, value := range params.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	stdout, stderr := new(cappedBuffer), new(cappedBuffer)
	// started may block. The program must be reaped meanwhile, or its time limit would count on.
	var announcing sync.WaitGroup
	defer announcing.Wait()
	announce := func() { announcing.Go(started) }
	var ended ending
	switch {
	case stream == nil:
		ended = runBuffered(ctx, cmd, stdout, stderr, announce)
	case params.Capture:
		ended = runLive(ctx, cmd, stream, stdout, stderr, announce)
	default: // The start of the output is kept for the event.
		ended = runLive(ctx, cmd, stream, io.MultiWriter(stdout, stream.Stdout), io.MultiWriter(stderr, stream.Stderr), announce)
	}

	result := runResult{Stdout: stdout.kept.String(), Stderr: stderr.kept.String(), LeftRunning: ended.leftRunning}
	result.Truncated = stdout.exceeded || stderr.exceeded
	result.Exact = utf8.ValidString(result.Stdout) && utf8.ValidString(result.Stderr)
	if result.Truncated {
		result.Stderr += "... (truncated)"
	}
	// A program that is stopped may exit with any status from its trap, even 0.
	switch {
	case errors.Is(ended.stopped, context.DeadlineExceeded):
		result.TimedOut = true
	case ended.stopped != nil:
		result.Error = new(ended.stopped.Error())
	case cmd.ProcessState != nil && cmd.ProcessState.Exited():
		result.Success = ended.err == nil
		result.ExitCode = new(cmd.ProcessState.ExitCode())
	default:
		result.Error = new(fmt.Sprint(ended.err))
	}
	return result
}

// ending is how a program's run has ended.
type ending struct {
	err error
	// stopped is why the program was stopped, or nil if it ended by itself.
	stopped     error
	leftRunning bool
}

func runBuffered(ctx context.Context, cmd *exec.Cmd, stdout, stderr io.Writer, started func()) ending {
	cmd.Stdout, cmd.Stderr = stdout, stderr
	err := process.Start(cmd)
	started()
	if err == nil {
		err = process.Wait(cmd)
	}
	return ending{err: err, stopped: context.Cause(ctx)}
}

func runLive(ctx context.Context, cmd *exec.Cmd, stream *client.Stream, stdout, stderr io.Writer, started func()) ending {
	pipes, err := newLivePipes(cmd, stream)
	if err == nil {
		err = process.Start(cmd)
	}
	started()
	if err == nil {
		pipes.begin(stdout, stderr)
		err = process.Wait(cmd)
	}
	leftRunning := pipes.finish(ctx)
	return ending{err: err, stopped: context.Cause(ctx), leftRunning: leftRunning}
}

// cappedBuffer keeps the first maxRunOutput bytes, and drops the rest.
type cappedBuffer struct {
	kept     bytes.Buffer
	exceeded bool
}

func (b *cappedBuffer) Write(p []byte) (int, error) {
	n, _ := b.kept.Write(p[:min(len(p), maxRunOutput-b.kept.Len())]) // A Buffer takes everything.
	b.exceeded = b.exceeded || n < len(p)
	return len(p), nil
}

func which(_ context.Context, invocation client.Invocation) ([]byte, error) {
	var params struct {
		Bins []string `json:"bins"`
	}
	if err := peerjson.Unmarshal(invocation.Params, &params); err != nil {
		return nil, frames.Errorf(frames.CodeInvalidRequest, "INVALID_REQUEST: %v", err)
	}
	found := map[string]string{}
	for _, name := range params.Bins {
		if path, err := exec.LookPath(name); err == nil && !strings.ContainsRune(name, os.PathSeparator) {
			found[name] = path
		}
	}
	return json.Marshal(map[string]any{"bins": found}, peerjson.Lenient, json.Deterministic(true))
}
