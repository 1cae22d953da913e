package audit

import (
	"fmt"
	"hash/maphash"
	"time"
)

const (
	repeatWindow = time.Minute
	// A window takes this many events that strangers caused, from one address
	// and from all.
	strangerEventsPerAddress = 40
	strangerEvents           = 400
	// narrowFanOuts is how many invokes of one actor and command a window keeps
	// apart from those of wide fan-outs.
	narrowFanOuts = 256
)

// varietyLimits count the different events that a window tells apart. They let
// one actor send five commands to each of 10,000 nodes.
var varietyLimits = limits{each: 5 * Keep, all: 20 * Keep, assured: 16}

// allowance returns how many alike events a window records. It does not apply
// to decisions, which are all recorded.
func (k Kind) allowance() int {
	switch k {
	case KindRefused:
		return 1
	case KindWarning, KindTurnFailed:
		return 10
	case KindConnected, KindDisconnected:
		return 30
	case KindRequested: // Each names a request of its own.
		return strangerEventsPerAddress
	default:
		return 300
	}
}

// alwaysLive reports whether followers see even the events that are summarised.
func (k Kind) alwaysLive() bool {
	switch k {
	case KindConnected, KindDisconnected, KindInvoked, KindExecStarted, KindExecFinished, KindExecDenied:
		return true
	default:
		return false
	}
}

// likeness is equal for events that are alike. It is a hash so that a window
// stays small, and has a secret seed so that no peer can aim at another's.
type likeness uint64

var likenessSeed = maphash.MakeSeed()

func likenessOf(e Event) likeness {
	address := ""
	if e.Actor == "" {
		address = e.Address
	}
	return likeness(maphash.Comparable(likenessSeed, [...]string{e.Actor, address, string(e.Kind), e.NodeID, e.Reason, e.Subject, e.Program}))
}

// repeats decides which events of one window are recorded, and counts the rest.
type repeats struct {
	since    time.Time
	recorded map[likeness]int // nil between windows
	variety  shares

	held     map[likeness]*repeat
	heldList []*repeat // in the order of their first events

	fannedOut map[Source]int // by actor and subject

	byAddress        map[string]int
	strangers        int
	strangersDropped int
}

// repeat stands for the alike events that came after their allowance.
type repeat struct {
	first Event
	count int
}

// open begins a window, unless one is running.
func (r *repeats) open() {
	if r.recorded == nil {
		*r = repeats{
			since: time.Now(), recorded: map[likeness]int{}, held: map[likeness]*repeat{},
			byAddress: map[string]int{}, fannedOut: map[Source]int{},
		}
	}
}

// fanOutActor returns whose share an invoke of a fan-out takes. An actor has a second
// one for wide fan-outs, so that one to 10,000 nodes does not erase one to twenty.
func (r *repeats) fanOutActor(e Event) string {
	r.open()
	source := Source{Actor: e.Actor, Subject: e.Subject}
	r.fannedOut[source]++
	if r.fannedOut[source] > narrowFanOuts {
		return "wide:" + e.Actor
	}
	return e.Actor
}

// admit reports whether e is to be recorded. If not, it has been counted.
func (r *repeats) admit(e Event) bool {
	if e.Topic() == topicDecisions {
		return true
	}
	r.open()
	like := likenessOf(e)
	recorded := r.recorded[like]
	switch {
	case recorded >= e.Kind.allowance():
		r.hold(like, e)
		return false
	case e.byStranger():
		if r.strangers >= strangerEvents || r.byAddress[e.Address] >= strangerEventsPerAddress {
			r.strangersDropped++
			return false
		}
		r.strangers++
		r.byAddress[e.Address]++
	case recorded == 0:
		fits := r.variety.take(e, varietyLimits)
		if !fits {
			rest := Event{Kind: e.Kind, Actor: e.Actor, FanOut: e.FanOut, Reason: "flood", Message: "too many different events to list, such as: " + e.Message}
			r.hold(likenessOf(rest), rest)
			return false
		}
	}
	r.recorded[like] = recorded + 1
	return true
}

func (r *repeats) hold(like likeness, e Event) {
	held := r.held[like]
	if held == nil {
		held = &repeat{first: e}
		r.held[like] = held
		r.heldList = append(r.heldList, held)
	}
	held.count++
}

// summaries ends a window that is over, and returns what it held back.
func (r *repeats) summaries(final bool) (summaries []Event) {
	if r.recorded == nil || !final && time.Since(r.since) < repeatWindow {
		return nil
	}
	for _, held := range r.heldList {
		held.first.Message += fmt.Sprintf(" (%d more in the last minute)", held.count)
		summaries = append(summaries, held.first)
	}
	if r.strangersDropped > 0 {
		summaries = append(summaries, Event{Kind: KindRefused, Reason: "flood", Message: fmt.Sprintf(
			`%d further refusals and requests in the last minute are not listed: "nodegate nodes pending" shows what waits`,
			r.strangersDropped)})
	}
	*r = repeats{}
	return summaries
}
