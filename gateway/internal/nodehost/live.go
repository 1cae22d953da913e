package nodehost

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodegate/nodegate/frames/flow"
	"github.com/nodegate/nodegate/gateway/client"
)

const (
	// maxStreams is how many streamed runs and copies go on at once.
	maxStreams = 32
	// orphanTime is how long a streamed program goes on once its caller is lost, so
	// that a short outage does not kill an upgrade.
	orphanTime = 10 * time.Minute
	// quietTime is how long a program's output is awaited after it has exited. What
	// holds its pipes for longer was left running on purpose.
	quietTime = time.Second
)

// limitOrphan returns a context that ends with a deadline, orphanTime after lost closes.
func limitOrphan(ctx context.Context, lost <-chan struct{}) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		select {
		case <-lost:
		case <-ctx.Done():
		}
		select {
		case <-time.After(orphanTime):
			cancel(context.DeadlineExceeded)
		case <-ctx.Done():
		}
	})
	return ctx, func() {
		cancel(nil)
		watching.Wait()
	}
}

// livePipes joins a program to a stream. It has pipes of its own because those of
// package exec are closed soon after the exit, whatever a slow caller has yet to read.
type livePipes struct {
	stream *client.Stream
	// ours and theirs are the two ends of stdin, stdout and stderr.
	ours, theirs [3]*os.File

	feeding, draining sync.WaitGroup
	exited, heldOpen  atomic.Bool
}

// newLivePipes gives cmd its pipes. Even after an error, the caller must call finish.
func newLivePipes(cmd *exec.Cmd, stream *client.Stream) (p *livePipes, err error) {
	p = &livePipes{stream: stream}
	if p.theirs[flow.Stdin], p.ours[flow.Stdin], err = os.Pipe(); err != nil {
		return p, err
	}
	for _, fd := range []flow.FD{flow.Stdout, flow.Stderr} {
		if p.ours[fd], p.theirs[fd], err = os.Pipe(); err != nil {
			return p, err
		}
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = p.theirs[flow.Stdin], p.theirs[flow.Stdout], p.theirs[flow.Stderr]
	return p, nil
}

// begin starts the copying, once the program has started.
func (p *livePipes) begin(stdout, stderr io.Writer) {
	closeAll(p.theirs[:])
	p.feeding.Go(p.feed)
	p.draining.Go(func() { p.drain(p.ours[flow.Stdout], stdout) })
	p.draining.Go(func() { p.drain(p.ours[flow.Stderr], stderr) })
}

// feed closes stdin only if the input is complete. Otherwise a program such as
// "cat > new && mv new old" would take half a file for the whole.
func (p *livePipes) feed() {
	if _, err := p.stream.WriteTo(p.ours[flow.Stdin]); err == nil {
		_ = p.ours[flow.Stdin].Close()
	}
}

// drain reads on when nobody takes the output, so that the program is not held up.
func (p *livePipes) drain(pipe *os.File, to io.Writer) {
	buffer := flow.NewPiece(0, flow.MaxPiece)
	defer buffer.Release()
	for {
		if p.exited.Load() {
			_ = pipe.SetReadDeadline(time.Now().Add(quietTime))
		}
		n, err := pipe.Read(buffer.Data)
		_, _ = to.Write(buffer.Data[:n])
		if errors.Is(err, os.ErrDeadlineExceeded) {
			p.heldOpen.Store(true)
		}
		if err != nil {
			return
		}
	}
}

// finish passes on the rest of the output of a program that has exited, unless ctx
// ends. It reports whether something that the program started still held the pipes.
func (p *livePipes) finish(ctx context.Context) (heldOpen bool) {
	closeAll(p.theirs[:])
	p.exited.Store(true)
	for _, pipe := range p.ours[flow.Stdout:] {
		_ = pipe.SetReadDeadline(time.Now().Add(quietTime)) // Windows has none, and waits as ssh does.
	}
	defer context.AfterFunc(ctx, func() { closeAll(p.ours[:]) })()
	p.draining.Wait()
	p.stream.CloseRead()
	closeAll(p.ours[:])
	p.feeding.Wait()
	return p.heldOpen.Load()
}

// closeAll takes files that are nil or closed too.
func closeAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}
