package bridge

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
	"github.com/nodegate/nodegate/gateway/internal/share/spool"
)

// A line that is not JSON cannot be parsed for its members, so these search it.
var (
	invokeIDMember  = regexp.MustCompile(`\bid["']?\s*:\s*["']?([0-9a-f-]{36})`)
	otherTypeMember = regexp.MustCompile(`\btype["']?\s*:\s*["']?(req|event|ping|pong|hello)\b`)
	resultType      = regexp.MustCompile(`\b(invoke-res|node\.invoke\.result)\b`)
)

func (c *conn) malformed(cause string, size int) {
	nodeID := ""
	if link := c.visitor.Link(); link != nil {
		nodeID = link.NodeID
		link.Spend(fleet.CostOf(size))
	}
	c.visitor.Refused(nodeID, "malformed", "a malformed line: %q", cause)
	if dialect := c.dialect(); dialect != nil {
		dialect.Malformed(cause)
	} else {
		c.sendError(frames.CodeInvalidRequest, cause)
	}
}

// failAnsweredInvoke tells the caller whom a malformed line was meant for, if there
// is one. The node will not answer again, so that caller would wait in vain.
func failAnsweredInvoke(link *fleet.Link, line *lineEnds, cause error) {
	if link == nil || !link.Owes() {
		return
	}
	text := slices.Concat(line.head, line.tail)
	if otherTypeMember.Match(text) && !resultType.Match(text) {
		return
	}
	for _, match := range invokeIDMember.FindAllSubmatch(text, -1) {
		if link.FailMalformed(string(match[1]), cause) {
			return
		}
	}
}

// lineEnds keeps the start and the end of a line. Its type and id lie there, on
// either side of its payload.
type lineEnds struct{ head, tail []byte }

func endsOf(line []byte) *lineEnds {
	var ends lineEnds
	ends.add(line)
	return &ends
}

func (e *lineEnds) add(piece []byte) {
	const kept = 1 << 10
	toHead := min(len(piece), kept-len(e.head))
	e.head = append(e.head, piece[:toHead]...)
	e.tail = append(e.tail, piece[max(toHead, len(piece)-kept):]...)
	e.tail = slices.Delete(e.tail, 0, max(0, len(e.tail)-kept))
}

// checkLongResult finds in a result's plain payload what Decode would have found in a
// short line.
func checkLongResult(f *frames.Frame, bodies frames.Bodies) error {
	if f.Type != frames.TypeInvokeRes || !bodies.PayloadIsPlain {
		return nil
	}
	return checkPayload(bufferOf(bodies.Payload))
}

func checkPayload(payload *spool.Buffer) error {
	if payload.Err() != nil {
		return nil //nolint:nilerr // The caller hears that the result is lost.
	}
	err := peerjson.ValidateStream(payload.Reader())
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		err = syntax.Err // Its offset leaves out the strings.
	}
	if err != nil {
		return fmt.Errorf(`invalid JSON in "payload": %w`, err)
	}
	return nil
}
