package chat

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/chat/transcript"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/share"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
)

const (
	// modestSize is how much of a transcript is read without a share of memory.
	modestSize = 256 << 10
	// copies is how often a transcript is in memory while it is decoded and sent on.
	copies = 3
	// promptMemory is for the long histories of all running turns.
	promptMemory = 96 << 20
)

// read returns messages of a transcript. If they are many bytes, it first waits
// for who's share of the pool, and keeps that until ctx ends.
func (c *Chat) read(ctx context.Context, pool *share.Pool, who access.Principal, query transcript.Query) ([]jsontext.Value, error) {
	query.Modest = modestSize
	messages, err := c.store.Transcript(query)
	large, isLarge := errors.AsType[*transcript.LargeError](err)
	if !isLarge {
		return messages, err
	}
	if err := pool.Hold(ctx, who.Key(), copies*int64(large.Size)); err != nil {
		return nil, err
	}
	query.Modest = 0
	return c.store.Transcript(query)
}

// SetStoredLimit sets how many bytes of messages each node or device may have stored.
func (c *Chat) SetStoredLimit(bytes int64) { c.storedLimit.Store(bytes) }

// appendWithinShare adds entries unless their author has its share of the disk.
// The operator has no limit of its own, but stops short of the reserve too.
func (c *Chat) appendWithinShare(tx transcript.Tx, who access.Principal, sessionID string, entries []transcript.Entry) error {
	var more int64
	for _, entry := range entries {
		more += int64(entry.Size + len(entry.Brief))
	}
	stored, reusable, err := tx.Usage(who.Key())
	if err != nil {
		return err
	}
	if who.Has(access.ScopeLocal) {
		stored = 0
	}
	const advice = `make room with "nodegate sessions delete --erase"`
	switch limit := c.storedLimit.Load(); {
	case stored+more > limit:
		return c.refuseFull(who, fault.Unavailable("%s has %d MiB of messages stored, and limits.storedMiB is %d: raise that, or %s",
			who, stored>>20, limit>>20, advice))
	case !share.Allows(stored, more, c.disk.Room()+reusable):
		return c.refuseFull(who, fault.Unavailable("the gateway's disk has no room for more messages of %s beside limits.reserveMiB "+
			"and what others need: free some, or %s", who, advice))
	}
	return tx.Append(sessionID, entries...)
}

// refuseFull tells the operator of the first refusal, and of none after it until
// that speaker has been quiet for a while.
func (c *Chat) refuseFull(who access.Principal, refusal *fault.Error) error {
	const quiet = 10 * time.Minute
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.refusedAt, func(_ string, at time.Time) bool { return time.Since(at) > quiet })
	if _, told := c.refusedAt[who.Key()]; !told {
		c.trail.Record(audit.Event{Kind: audit.KindWarning, Actor: who.Key(), NodeID: who.NodeID(), Reason: "stored", Message: refusal.Message})
	}
	c.refusedAt[who.Key()] = time.Now()
	return refusal.Because("no-room")
}
