package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/cmdline"
	"github.com/nodegate/nodegate/gateway/internal/filecopy"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
)

func (c *cli) copyCommand() *cobra.Command {
	var nodes selection
	var target api.InvokeParams
	cmd := command("cp SOURCE DESTINATION", "Copy a file to or from nodes", cobra.ExactArgs(2), func(ctx context.Context, args []string) error {
		plan, err := c.planCopy(ctx, args[0], args[1], nodes)
		if err != nil {
			return err
		}
		if plan.fetches {
			return c.fetchFiles(ctx, plan, target)
		}
		return c.sendFile(ctx, plan, target)
	})
	cmd.Long = `Copy a file to or from nodes that run "nodegate node --allow-files FOLDER". One side
is NODE:PATH or @TAG:PATH, or :PATH with --node or --all. A relative PATH starts at
the node's first folder. The file appears whole or not at all. From many nodes, each
file goes to DESTINATION/NODE/.`
	cmd.Example = `  nodegate nodes cp app.conf kitchen:
  nodegate nodes cp kitchen:/var/log/app.log .
  nodegate nodes cp @garden:/var/log/app.log logs
  nodegate nodes cp --all app.conf :etc/`
	nodes.addFlags(cmd)
	timingFlags(cmd, &target)
	return cmd
}

func (c *cli) sendFile(ctx context.Context, plan copyPlan, target api.InvokeParams) error {
	file, err := filecopy.Open(plan.local)
	if err != nil {
		return fmt.Errorf("cannot read %q: %w", plan.local, err)
	}
	defer file.Close()
	target.Command = commands.FilePut
	target.Params = peerjson.MustMarshal(filecopy.Params{Path: plan.remote, Name: filepath.Base(plan.local)})
	return c.eachNode(ctx, plan.nodes, target, func(ctx context.Context, c *cli, target api.InvokeParams) error {
		sender, err := filecopy.NewSender(file)
		if err != nil {
			return fmt.Errorf("cannot read %q: %w", plan.local, err)
		}
		result, err := c.transfer(ctx, target, api.Pipes{Stdin: sender}, sender.Progress)
		if err != nil {
			return err
		}
		return c.printCopied(result)
	})
}

func (c *cli) fetchFiles(ctx context.Context, plan copyPlan, target api.InvokeParams) error {
	// The name is the user's, so that a node has no say in where its file goes.
	name := plan.remote[strings.LastIndexAny(plan.remote, `/\`)+1:]
	if name == "" || name == "." || name == ".." {
		return fmt.Errorf("%q names a folder, and only single files are copied", plan.remote)
	}
	target.Command = commands.FileGet
	target.Params = peerjson.MustMarshal(filecopy.Params{Path: plan.remote})
	return c.eachNode(ctx, plan.nodes, target, func(ctx context.Context, c *cli, target api.InvokeParams) error {
		if c.member == nil {
			return c.fetchFile(ctx, target, plan.local, name)
		}
		folder := filepath.Join(plan.local, folderName(c.member.Name))
		_, missing := os.Lstat(folder)
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return err
		}
		err := c.fetchFile(ctx, target, folder, name)
		if err != nil && missing != nil {
			_ = os.Remove(folder) // It stays if it holds anything.
		}
		return err
	})
}

var unsafeInFolderName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[.-]|[. ]$|[%/\\:*?"<>|\p{C}]`) // Compiling it at every start would cost too much.
})

// folderName makes one name of a node's, and a different one of each.
func folderName(node string) string {
	return unsafeInFolderName().ReplaceAllStringFunc(node, func(character string) string {
		var escaped strings.Builder
		for _, b := range []byte(character) {
			fmt.Fprintf(&escaped, "%%%02X", b)
		}
		return escaped.String()
	})
}

// fetchFile puts a node's file at path, or under name if that is a folder.
func (c *cli) fetchFile(ctx context.Context, target api.InvokeParams, path, name string) error {
	place, err := filecopy.Destination(path, name)
	if err != nil {
		return fmt.Errorf("cannot write %q: %w", path, err)
	}
	defer place.Folder.Close()
	receiver, err := filecopy.NewReceiver(place.Folder, place.Name)
	if err != nil {
		return fmt.Errorf("cannot write %q: %w", place.Path(), err)
	}
	defer receiver.Discard()
	if _, err := c.transfer(ctx, target, api.Pipes{Stdout: namedWriter{receiver, place.Path()}}, receiver.Progress); err != nil {
		return err
	}
	if err := receiver.Commit(0o600); err != nil {
		return fmt.Errorf("cannot write %q: %w", place.Path(), err)
	}
	_, size := receiver.Progress()
	return c.printCopied(filecopy.Result{Path: place.Path(), Size: size})
}

// namedWriter says which local file a failure is about, lest it be taken for the node's.
type namedWriter struct {
	file io.Writer
	path string
}

func (w namedWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	if err != nil {
		return n, fmt.Errorf("cannot write %q: %w", w.path, err)
	}
	return n, nil
}

// transfer runs one copy, and returns what the node says of it.
func (c *cli) transfer(ctx context.Context, target api.InvokeParams, pipes api.Pipes, progress func() (done, size int64)) (copied filecopy.Result, _ error) {
	if err := c.chooseNode(ctx, &target); err != nil {
		return copied, err
	}
	if cmdline.IsTerminal(c.Stderr) {
		var showing sync.WaitGroup
		defer showing.Wait()
		copying, stop := context.WithCancel(ctx)
		defer stop()
		showing.Go(func() { c.showCopying(copying, progress) })
	}
	result, err := api.InvokeStream(ctx, c.client(), target, pipes)
	if err != nil {
		return copied, c.explainCopy(ctx, target.Node, err)
	}
	if err := peerjson.Unmarshal(result.Payload, &copied); err != nil {
		return copied, fmt.Errorf("the node's answer to %s is not what that command gives: %w", target.Command, err)
	}
	return copied, nil
}

func (c *cli) explainCopy(ctx context.Context, node string, err error) error {
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Details["reason"] == "undeclared" {
		refusal.Message = `the node offers no files: start it as "nodegate node --allow-files FOLDER", and update it first if it lacks that flag`
		if described, err := api.Describe.Call(ctx, c.client(), api.NodeParams{Node: node}); err == nil && described.OpenClaw {
			refusal.Message = `"nodes cp" does not work with an OpenClaw node: invoke its file.fetch or file.write, or run "nodegate node" on that machine`
		}
	}
	return c.explainCut(err)
}

// showCopying says how far a copy has come, until ctx ends.
func (c *cli) showCopying(ctx context.Context, progress func() (done, size int64)) {
	defer c.progress("")
	for began := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(250 * time.Millisecond):
		}
		done, size := progress()
		switch rate := float64(done) / time.Since(began).Seconds(); done {
		case 0:
			began = time.Now()
			c.progress("waiting for the node")
		case size:
			c.progress("%.1f MB, finishing", float64(size)/1e6)
		default:
			left := time.Duration(float64(size-done) / rate * float64(time.Second))
			c.progress("%.1f of %.1f MB, %.1f MB/s, %s left", float64(done)/1e6, float64(size)/1e6, rate/1e6, roughly(left))
		}
	}
}

func (c *cli) printCopied(result filecopy.Result) error {
	if result.ReplacedMode != "" {
		c.remark("Warning: the file that was replaced had the permissions %s, and this one has those of its source, %s.", result.ReplacedMode, result.Mode)
	}
	return c.print(result, func() { c.printf("%s (%d bytes)", result.Path, result.Size) })
}
