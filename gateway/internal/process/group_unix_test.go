//go:build unix

package process

import (
	"bufio"
	"context"
	"io"
	"os"
	"strings"
	"testing"
	"time"
)

func TestStopEndsTheWholeGroup(t *testing.T) {
	const trapping = `trap 'sleep 1.2; echo closed; exit' TERM; echo ready; while :; do sleep 0.05; done`
	const stubborn = `(trap '' TERM; echo ready; exec sleep 600) &`
	for _, test := range []struct {
		name, script, lastWords string
		needsKill               bool
	}{
		{"a trap runs", trapping, "closed", false},
		{"a child's trap runs", "(" + trapping + ") & wait", "closed", false},
		{"the leader ignores SIGTERM", `trap '' TERM; echo ready; sleep 600`, "", true},
		{"a child outlives the leader", stubborn + " wait", "", true},
		{"the leader has exited already", stubborn, "", true},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			// The pipe ends once every process of the group has.
			reader, writer, err := os.Pipe()
			if err != nil {
				t.Fatal(err)
			}
			defer reader.Close()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			cmd := Command(ctx, "sh", "-c", test.script)
			cmd.Stdout = writer
			if err := Start(cmd); err != nil {
				t.Fatal(err)
			}
			_ = writer.Close()
			_ = reader.SetReadDeadline(time.Now().Add(time.Minute))
			output := bufio.NewReader(reader)
			if _, err := output.ReadString('\n'); err != nil {
				t.Fatal(err)
			}
			began := time.Now()
			cancel()
			_ = Wait(cmd)
			if took := time.Since(began); test.needsKill && took < graceTime {
				t.Errorf("Wait returned after %v, before the grace had passed", took)
			}
			rest, err := io.ReadAll(output)
			if err != nil || strings.TrimSpace(string(rest)) != test.lastWords {
				t.Errorf("got %q, %v; want %q and the end of the group", rest, err, test.lastWords)
			}
		})
	}
}
