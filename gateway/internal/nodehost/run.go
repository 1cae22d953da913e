package nodehost

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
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
	result := execute(ctx, program, params, func() { emit("exec.started", nil) })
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

// execute calls started once it has tried to start the program.
func execute(ctx context.Context, program string, params runParams, started func()) runResult {
	limit := scriptTime
	if params.TimeoutMs > 0 {
		limit = time.Duration(params.TimeoutMs) * time.Millisecond
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	cmd := process.Command(ctx, program, params.Command[1:]...)
	cmd.Dir, cmd.Env = params.Dir, childEnvironment()
	for name, value := range params.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	stdout, stderr := new(cappedBuffer), new(cappedBuffer)
	cmd.Stdout, cmd.Stderr = stdout, stderr
	err := process.Start(cmd)
	// started may block. The program must be reaped meanwhile, or its time limit would count on.
	var announcing sync.WaitGroup
	defer announcing.Wait()
	announcing.Go(started)
	if err == nil {
		err = process.Wait(cmd)
	}

	result := runResult{Stdout: stdout.kept.String(), Stderr: stderr.kept.String()}
	result.Truncated = stdout.exceeded || stderr.exceeded
	result.Exact = utf8.ValidString(result.Stdout) && utf8.ValidString(result.Stderr)
	if result.Truncated {
		result.Stderr += "... (truncated)"
	}
	// A program that is stopped may exit with any status from its trap, even 0.
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		result.TimedOut = true
	case ctx.Err() != nil:
		result.Error = new(context.Cause(ctx).Error())
	case cmd.ProcessState != nil && cmd.ProcessState.Exited():
		result.Success = err == nil
		result.ExitCode = new(cmd.ProcessState.ExitCode())
	default:
		result.Error = new(fmt.Sprint(err))
	}
	return result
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
