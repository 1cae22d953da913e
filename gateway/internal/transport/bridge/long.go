package bridge

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"slices"
	"strings"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/share/spool"
)

// decodedSize is how many times its length a request takes while it is decoded and run.
const decodedSize = 4

// takeLongLine reads and handles a line that does not fit the reader's buffer. Its
// body goes to the spool at the node's own pace, so nobody else waits for it. An
// error ends the connection.
func (c *conn) takeLongLine(link *fleet.Link) error {
	limit := maxNodeLine
	if link.Owes() {
		limit = maxResultLine
	}
	line := &watchedLine{conn: c, source: c.reader.LongLine(limit)}
	defer func() { c.server.bytesIn.Add(uint64(line.size) + 1) }() //nolint:gosec // It is a length.
	return c.takeLong(link, line, "")
}

// takeLong handles a line as a frame of a given type, or with "" as what it says it is.
func (c *conn) takeLong(link *fleet.Link, line *watchedLine, as frames.Type) error {
	var opened []*spool.Buffer
	defer func() {
		for _, body := range opened {
			body.Close()
		}
	}()
	c.liveness.received.Store(1)
	var f frames.Frame
	bodies, malformed := f.DecodeLong(line, func() io.Writer {
		opened = append(opened, c.server.Spool.Buffer(link.Who.Key()))
		return patientWriter{opened[len(opened)-1]}
	})
	_, err := io.Copy(io.Discard, line)
	c.liveness.received.Store(0)
	if err != nil {
		return err
	}

	c.visitor.Heard()
	f.Type = cmp.Or(as, f.Type)
	if malformed == nil {
		malformed = checkLongResult(&f, bodies)
	}
	switch {
	case malformed != nil:
		c.malformed(malformed.Error(), line.size)
		failAnsweredInvoke(link, &line.ends, malformed)
	case as == "" && c.dialect() != nil:
		c.takeForeign(c.dialect(), f, bufferOf(bodies.Params), line.size)
	case f.Type == frames.TypeInvokeRes && f.OK && len(f.ID) <= maxID:
		result := bufferOf(bodies.Payload)
		opened = slices.DeleteFunc(opened, func(body *spool.Buffer) bool { return body == result })
		c.answerInvoke(link, f.ID, result)
	case f.Type == frames.TypeRequest:
		c.handleLong(link, &f, bufferOf(bodies.Params), line.size)
	case f.Type == frames.TypeEvent:
		c.handleLong(link, &f, bufferOf(bodies.Payload), line.size)
	default:
		link.Spend(fleet.CostOf(line.size))
		c.handle(link, &f, nil, line.size)
	}
	return nil
}

// handleLong brings the body of a request or an event into memory. That is shared,
// so first the node's earlier requests must be done and their answers on their way.
// From then on, nothing that holds the memory waits for the node.
func (c *conn) handleLong(link *fleet.Link, f *frames.Frame, body *spool.Buffer, size int) {
	if !c.mayBringIn(link, f, int(body.Size())) {
		link.Spend(fleet.CostOf(size))
		return
	}
	c.waitUntil(func() bool { return c.tasks.idle() && !c.outbox.isBehind() })
	ctx, release := context.WithCancel(c.server.tasks)
	defer release()
	var text []byte
	err := body.Err()
	if err == nil {
		err = c.server.requests.Hold(ctx, link.Who.Key(), decodedSize*body.Size())
	}
	if err == nil {
		text, err = body.Bytes()
	}
	if err != nil {
		c.refuseLong(link, f, err)
		return
	}
	c.handle(link, f, bytes.TrimSpace(text), size)
	c.tasks.wait()
}

// mayBringIn checks the node's right to a request or event, and answers a request that it refuses.
func (c *conn) mayBringIn(link *fleet.Link, f *frames.Frame, size int) bool {
	if len(f.ID) > maxID {
		c.malformed(idTooLong, 0)
		return false
	}
	if f.Type == frames.TypeEvent {
		return c.handler().TakesEvent(link, strings.TrimSpace(f.Event), size)
	}
	err := c.handler().CheckRequest(link, strings.TrimSpace(f.Method))
	if err != nil {
		c.respond(f.ID, nil, err)
	}
	return err == nil
}

func (c *conn) refuseLong(link *fleet.Link, f *frames.Frame, cause error) {
	c.visitor.Refused(link.NodeID, "no-room", "a long %s of %.80q: %v", f.Type, link.NodeID, cause)
	if f.Type == frames.TypeRequest {
		c.respond(f.ID, nil, cause)
	}
}

// patientWriter takes all that is written, even once its Buffer has no room, so
// that the line's id is still read and its sender can be told.
type patientWriter struct{ *spool.Buffer }

func (w patientWriter) Write(p []byte) (int, error) {
	_, _ = w.Buffer.Write(p) // Its Err has the failure.
	return len(p), nil
}

func bufferOf(body io.Writer) *spool.Buffer {
	if body == nil {
		return spool.Of(nil)
	}
	return body.(patientWriter).Buffer
}

// watchedLine shows a long line's progress to the sweep and to the operator.
type watchedLine struct {
	conn   *conn
	source io.Reader
	size   int
	ends   lineEnds
}

func (l *watchedLine) Read(p []byte) (int, error) {
	n, err := l.source.Read(p)
	if n > 0 {
		l.size += n
		l.ends.add(p[:n])
		l.conn.liveness.received.Store(int64(l.size))
		l.conn.liveness.lastRead.Store(l.conn.server.now())
	}
	return n, err
}
