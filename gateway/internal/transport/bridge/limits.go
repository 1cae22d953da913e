package bridge

import (
	"time"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
)

// Whatever a peer can grow has a bound here. docs/protocol.md lists them.
const (
	// maxShortLine is all that a stranger may send in a line. A node's longer
	// lines go through the spool.
	maxShortLine  = frames.SharedBufferSize
	maxNodeLine   = 32 << 20
	maxResultLine = 192 << 20 // a minute of video, in base64
	maxID         = 1 << 10   // ids are echoed

	// maxSilent is for connections of which no byte has been taken. They cost little, and a
	// crowd that dials at once is mostly those. With maxStrangers seats for them, the kernel's
	// accept queue would overflow, and a dial that it drops is repeated only after 1 s.
	maxSilent          = 8192
	maxStrangers       = 4096
	maxStrangerBacklog = 8 << 10
	firstFrameTime     = 10 * time.Second
	strangerTime       = 60 * time.Second
	holdSilence        = 30 * time.Second

	// These bound all that a stranger sends in a Dialect, which has one message to get in.
	maxStrangerBytes   = maxShortLine + 8<<10
	maxStrangerFillers = 32

	// These are steps of a node's unsent bytes.
	maxQueued       = 64 << 10  // beyond it they are spooled, and progress events skipped
	pauseBacklog    = 1 << 20   // from here on its requests, and large invokes, wait
	maxEventBacklog = 16 << 20  // beyond it all events are skipped, and all invokes wait
	maxBacklog      = 128 << 20 // it is dropped

	maxTasks      = 64
	requestMemory = 96 << 20 // of the long requests of all nodes
	lineStallTime = 2 * time.Minute

	pingAfter      = 30 * time.Second
	pongTime       = 60 * time.Second
	writeStallTime = 90 * time.Second
	// lingerTime lets a client read a last error, which some lose if the close
	// is right behind it. Others misbehave after 1.5 s.
	lingerTime = 500 * time.Millisecond

	sweepInterval = time.Second
	retryInterval = 10 * time.Millisecond // of waits that only overload causes
)

var (
	endClosed     = fleet.Ending{Reason: "closed", Text: "the node closed the connection"}
	endShutdown   = fleet.Ending{Reason: "shutdown", Text: "the gateway is stopping"}
	endNoPong     = fleet.Ending{Reason: "no-pong", Text: "it stopped answering pings"}
	endNotReading = fleet.Ending{Reason: "not-reading", Text: "it does not read what is sent to it"}
	endStalled    = fleet.Ending{Reason: "stalled", Text: "it stopped in the middle of a long line"}
	endSilent     = fleet.Ending{Reason: "silent", Text: "it did not finish the handshake in time"}
	endEvicted    = fleet.Ending{Reason: "evicted", Text: "too many strangers are connected"}
	endChatter    = fleet.Ending{Reason: "chatter", Text: "it kept sending pings or empty messages in place of a handshake"}
	// endExplained is for a stranger whose refusal is on record already.
	endExplained = fleet.Ending{Reason: "refused", Text: "it was refused"}
)
