package nodehost

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/client"
	"github.com/nodegate/nodegate/gateway/internal/process"
)

const (
	notifyTime = 10 * time.Second
	// maxNotifyText is how many characters of a title or a body are shown.
	maxNotifyText = 4000
)

type notification struct {
	Title    string `json:"title"`
	Body     string `json:"body"`
	Sound    string `json:"sound"`
	Priority string `json:"priority"`
}

// notifier is the desktop's program that shows a notification.
type notifier struct {
	program   string
	arguments func(notification) []string
}

// findNotifier reports whether this machine has a desktop that can show one.
func findNotifier(goos string) (notifier, bool) {
	name, arguments := "notify-send", notifySendArguments
	if goos == "darwin" {
		name, arguments = "osascript", osascriptArguments
	} else if !hasDesktopSession() {
		return notifier{}, false
	}
	program, err := exec.LookPath(name)
	return notifier{program, arguments}, err == nil
}

func hasDesktopSession() bool {
	if cmp.Or(os.Getenv("DBUS_SESSION_BUS_ADDRESS"), os.Getenv("DISPLAY"), os.Getenv("WAYLAND_DISPLAY")) != "" {
		return true
	}
	dir := os.Getenv("XDG_RUNTIME_DIR")
	_, err := os.Stat(filepath.Join(dir, "bus"))
	return dir != "" && err == nil
}

func notifySendArguments(n notification) []string {
	urgency := "normal"
	switch n.Priority {
	case "passive":
		urgency = "low"
	case "timeSensitive":
		urgency = "critical"
	}
	// In the body, notify-send reads backslashes as escapes, and the desktop reads markup.
	body := strings.NewReplacer(`\`, `\\`, "&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(n.Body)
	return []string{"--app-name=nodegate", "--urgency=" + urgency, "--", n.Title, body}
}

// osascriptArguments passes the texts as arguments, so that none becomes code.
func osascriptArguments(n notification) []string {
	show := "display notification (item 2 of argv) with title (item 1 of argv)"
	if n.Sound != "" {
		show += " sound name (item 3 of argv)"
	}
	return []string{"-e", "on run argv", "-e", show, "-e", "end run", "--", n.Title, n.Body, n.Sound}
}

func (n notifier) notify(ctx context.Context, invocation client.Invocation) ([]byte, error) {
	var params notification
	if err := readParams(invocation.Params, &params); err != nil {
		return nil, err
	}
	if strings.TrimSpace(params.Title+params.Body) == "" {
		return nil, frames.Errorf(frames.CodeInvalidRequest, "INVALID_REQUEST: a notification needs a title or a body")
	}
	params.Title = asArgument(cmp.Or(params.Title, "nodegate"))
	params.Body, params.Sound = asArgument(params.Body), asArgument(params.Sound)

	ctx, cancel := context.WithTimeoutCause(ctx, notifyTime, errors.New("the desktop did not answer"))
	defer cancel()
	var complaints process.Tail
	cmd := process.Command(ctx, n.program, n.arguments(params)...)
	cmd.Env, cmd.Stderr = childEnvironment(), &complaints
	err := process.Start(cmd)
	invocation.Started()
	if err == nil {
		err = process.Wait(cmd)
	}
	if err != nil {
		return nil, complaints.Explain(fmt.Errorf("%s: %w", filepath.Base(n.program), cmp.Or(context.Cause(ctx), err)))
	}
	return nil, nil
}

// asArgument returns as much of a text as a command line can carry.
func asArgument(text string) string {
	return fmt.Sprintf("%.*s", maxNotifyText, strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", " "), "\uFFFD"))
}
