package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/hint"
)

// runResult is a node's answer to system.run.
type runResult struct {
	ExitCode *int   `json:"exitCode"`
	TimedOut bool   `json:"timedOut"`
	Success  bool   `json:"success"`
	Stdout   string `json:"stdout"`
	Stderr   string `json:"stderr"`
	Error    string `json:"error"`
	// Not every node sends these two.
	Truncated *bool `json:"truncated"`
	Exact     *bool `json:"exact"`
	// LeftRunning comes from a node host that has streamed the output.
	LeftRunning bool `json:"leftRunning"`
}

// truncationMark is what nodes put after output that they have cut.
const truncationMark = "... (truncated)"

func (r runResult) isCut() bool {
	if r.Truncated != nil {
		return *r.Truncated
	}
	return strings.HasSuffix(strings.TrimSpace(r.Stderr), truncationMark) || strings.HasSuffix(strings.TrimSpace(r.Stdout), truncationMark)
}

func (r runResult) isAltered() bool {
	if r.Exact != nil {
		return !*r.Exact
	}
	return strings.ContainsRune(r.Stdout, utf8.RuneError) || strings.ContainsRune(r.Stderr, utf8.RuneError)
}

// damage returns why the output is not what the program wrote, or nil.
func (r runResult) damage() error {
	switch {
	case r.isCut():
		return errors.New("the output is incomplete: the node cut it off, as most do at 200,000 bytes. " +
			"A node host sends any length, unless --json is given")
	case r.isAltered():
		return errors.New("the output is damaged: it is not UTF-8, so the node replaced some bytes. " +
			"A node host sends any bytes, unless --json is given. For other nodes, encode it: nodegate nodes run -- base64 FILE | base64 -d")
	}
	return nil
}

func (r runResult) failure() error {
	switch code := *cmp.Or(r.ExitCode, new(0)); {
	case r.TimedOut:
		return errors.New("run timed out")
	case code > 0 && code < 256:
		return exitStatus(code)
	case !r.Success && r.ExitCode == nil && r.Error == "":
		return errors.New("the program has no exit status, so it was probably ended by a signal")
	case code != 0 || !r.Success && r.ExitCode == nil:
		return fmt.Errorf("the program failed: %.500q", cmp.Or(r.Error, fmt.Sprint("run exit ", code)))
	}
	return nil
}

// explainGuard adds the way past a node's own guard, if that has refused and the
// node lets its rules be changed. Such nodes have their code at the start of the
// error's message.
func (c *cli) explainGuard(ctx context.Context, node string, err error) error {
	refusal, ok := errors.AsType[*api.Error](err)
	if !ok {
		return err
	}
	said, _ := refusal.Details["nodeError"].(map[string]any)
	message, _ := said["message"].(string)
	if code, _, _ := strings.Cut(message, ":"); code != "SYSTEM_RUN_DENIED" && code != "SYSTEM_RUN_DISABLED" {
		return err
	}
	described, _ := call(ctx, c, api.Describe, api.NodeParams{Node: node}) // Then there is no advice.
	if !slices.Contains(described.Commands, commands.SetApprovals) {
		return err
	}
	return fmt.Errorf("%w\nThat is the node's own guard. To allow a program there, run: %s /PATH/OF/PROGRAM", err,
		hint.Command("nodes approvals allowlist add --enable --node", node))
}
