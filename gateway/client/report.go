package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/frames/peerjson"
)

// ErrNoReadings means that the gateway has not accepted [frames.FeatureReadings].
var ErrNoReadings = errors.New("the gateway is too old to store readings: upgrade it")

// Reading is something that a node has measured or noticed.
type Reading struct {
	Name string
	// Value is marshalled as JSON, which may have 16 KiB.
	Value any
	// At is when it was taken, by default at the call of Report. The gateway moves it
	// forward if it is before that of an earlier reading.
	At time.Time
}

// reporter numbers the readings of one Node, so that the gateway knows a repeat.
type reporter struct {
	sequence string
	// turn is held for each Report, and guards lastSeq.
	turn    chan struct{}
	lastSeq int64
}

func newReporter() *reporter { return &reporter{sequence: rand.Text(), turn: make(chan struct{}, 1)} }

type sentReading struct {
	Seq   int64          `json:"seq"`
	Name  string         `json:"name"`
	Value jsontext.Value `json:"value"`
	AgeMs int64          `json:"ageMs"`
}

// Report returns nil once up to 1,000 readings are on the gateway's disk, each exactly
// once. While the node is offline or the gateway is unavailable it tries again, so it
// must not be called from a callback of the Config. If ctx ends first, they may or
// may not be stored. If the gateway refuses some, the error names them and the others
// are stored.
func (n *Node) Report(ctx context.Context, readings ...Reading) error {
	called := time.Now()
	sent := make([]sentReading, len(readings))
	for i, reading := range readings {
		value, err := json.Marshal(reading.Value, json.Deterministic(true), peerjson.Lenient)
		if err != nil {
			return fmt.Errorf("the value of %q: %w", reading.Name, err)
		}
		sent[i] = sentReading{Name: reading.Name, Value: value}
	}
	select {
	case n.reporter.turn <- struct{}{}:
		defer func() { <-n.reporter.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for i := range sent {
		n.reporter.lastSeq++
		sent[i].Seq = n.reporter.lastSeq
	}
	for retry := firstRetry / 8; ; retry = min(2*retry, lastRetry/4) {
		for i, reading := range readings {
			if reading.At.IsZero() {
				reading.At = called
			}
			sent[i].AgeMs = time.Since(reading.At).Milliseconds()
		}
		receipt, err := n.CallReport(ctx, peerjson.MustMarshal(map[string]any{"sequence": n.reporter.sequence, "readings": sent}))
		if err == nil {
			return refusalsIn(receipt, sent)
		}
		if refusal, ok := errors.AsType[*frames.Error](err); ok && refusal.Code != frames.CodeUnavailable || errors.Is(err, ErrNoReadings) {
			return err
		}
		select {
		case <-time.After(retry):
		case <-ctx.Done():
			return fmt.Errorf("%w (the last try: %w)", ctx.Err(), err)
		}
	}
}

func refusalsIn(text []byte, sent []sentReading) error {
	var receipt struct {
		Refused []struct {
			Seq     int64  `json:"seq"`
			Message string `json:"message"`
		} `json:"refused"`
	}
	if err := peerjson.Unmarshal(text, &receipt); err != nil {
		return fmt.Errorf("the gateway's receipt: %w", err)
	}
	var refusals []error
	for _, refused := range receipt.Refused {
		for _, reading := range sent {
			if reading.Seq == refused.Seq {
				refusals = append(refusals, frames.Errorf(frames.CodeInvalidRequest, "the gateway refused %.128q: %s", reading.Name, refused.Message))
			}
		}
	}
	return errors.Join(refusals...)
}

// CallReport is one Call of readings.report, for a program that keeps and numbers its
// readings by itself. It fails with ErrNoReadings if the gateway lacks that method.
func (n *Node) CallReport(ctx context.Context, params []byte) ([]byte, error) {
	_, s := n.current()
	switch {
	case s == nil:
		return nil, ErrOffline
	case !s.readings:
		return nil, ErrNoReadings
	}
	return s.call(ctx, "readings.report", params)
}
