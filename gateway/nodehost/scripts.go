package nodehost

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/process"
)

const (
	// scriptTime is as long as a gateway waits for a result that is overdue.
	scriptTime = 10 * time.Minute
	// maxOutput still fits a line once it is base64.
	maxOutput = 140 << 20
)

// findScripts returns the executables in dir by name, and the other files,
// which were probably meant to be commands too.
func findScripts(dir string) (scripts, others []string) {
	entries, _ := os.ReadDir(dir) // No folder, no commands.
	for _, entry := range entries {
		name, path := entry.Name(), filepath.Join(dir, entry.Name())
		leftover := strings.HasPrefix(name, ".") || strings.HasSuffix(name, "~") || strings.HasSuffix(name, ".json")
		if info, err := os.Stat(path); leftover || err == nil && info.IsDir() {
			continue
		}
		if _, err := exec.LookPath(path); err == nil {
			scripts = append(scripts, name)
		} else {
			others = append(others, name)
		}
	}
	return scripts, others
}

// runScript gives a script the params on stdin, and returns its stdout.
func runScript(ctx context.Context, path string, params []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, scriptTime, fmt.Errorf("it ran for more than %v", scriptTime))
	defer cancel()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	if len(params) == 0 {
		params = []byte("{}")
	}
	output := cappedBuffer{limit: maxOutput, full: func() { stop(errors.New("it printed more than 140 MiB")) }}
	var complaints process.Tail
	cmd := process.Command(ctx, path)
	cmd.Env = childEnvironment()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(append(params, '\n')), &output, &complaints
	if err := cmp.Or(process.Run(cmd), context.Cause(ctx)); err != nil {
		return nil, complaints.Explain(fmt.Errorf("%s: %w", filepath.Base(path), cmp.Or(context.Cause(ctx), err)))
	}
	return output.kept.Bytes(), nil
}

// childEnvironment keeps the node's token from the programs that it runs.
func childEnvironment() []string {
	return slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, TokenVariable+"=") })
}

// resultOf returns a script's output as JSON: as it is if it is JSON, else as
// {"text"} or {"base64"}.
func resultOf(output []byte) ([]byte, error) {
	switch text := bytes.TrimSpace(bytes.TrimPrefix(output, []byte("\uFEFF"))); {
	case len(text) == 0:
		return nil, nil
	case !utf8.Valid(output):
		return json.Marshal(map[string][]byte{"base64": output})
	case frames.Validate(text) == nil:
		return text, nil
	default:
		return json.Marshal(map[string]string{"text": string(output)})
	}
}

// cappedBuffer keeps the first limit bytes, and calls full when it drops any.
type cappedBuffer struct {
	kept  bytes.Buffer
	limit int
	full  func()
}

func (b *cappedBuffer) Write(p []byte) (int, error) {
	room := b.limit - b.kept.Len()
	if b.kept.Write(p[:min(len(p), room)]); len(p) > room {
		b.full()
	}
	return len(p), nil
}
