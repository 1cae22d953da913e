// Package lookup answers questions about readings, with what the one who asks may see.
package lookup

import (
	"cmp"
	"context"
	"encoding/base64"
	"math"
	"strings"
	"time"
	_ "time/tzdata" // A caller's zone must be known even on a machine that has no list of them.

	"github.com/go-json-experiment/json"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/access"
	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/readings"
	"github.com/nodegate/nodegate/gateway/internal/share"
	"github.com/nodegate/nodegate/pairing"
)

// pageMemory is for a page's rows while they are gathered, and then for them and their JSON.
const pageMemory = 4 * readings.PageBytes

// Lookup finds readings. Each answer keeps a part of its caller's share of Answers
// until its context ends.
type Lookup struct {
	Registry *pairing.Registry
	Keeper   *readings.Keeper
	Answers  *share.Pool
}

// Latest returns the latest reading of each series.
func (l Lookup) Latest(ctx context.Context, caller access.Principal, params api.ReadingsParams) (api.Readings, error) {
	return l.answer(ctx, caller, params, readings.Query{}, l.Keeper.Latest)
}

// History returns readings, or intervals of them, oldest first.
func (l Lookup) History(ctx context.Context, caller access.Principal, params api.ReadingHistoryParams) (api.Readings, error) {
	const longestInterval = 100 * 365 * 24 * time.Hour
	span := readings.Span{Since: params.SinceMs, Until: cmp.Or(params.UntilMs, math.MaxInt64)}
	switch {
	case strings.TrimSpace(params.Node) == "":
		return api.Readings{}, fault.Invalid("a history needs a node or @TAG")
	case span.Until < span.Since:
		return api.Readings{}, fault.Invalid("the end of the history is before its start")
	case params.EveryMs < 0 || params.EveryMs > longestInterval.Milliseconds():
		return api.Readings{}, fault.Invalid("an interval must last from a millisecond to a century")
	}
	zone, err := zoneOf(params.TimeZone)
	if err != nil {
		return api.Readings{}, err
	}
	query := readings.Query{Span: span, Every: time.Duration(params.EveryMs) * time.Millisecond, Zone: zone}
	return l.answer(ctx, caller, params.ReadingsParams, query, l.Keeper.History)
}

func zoneOf(name string) (*time.Location, error) {
	if name == "" {
		return time.Local, nil
	}
	if at, err := time.Parse("Z07:00", name); err == nil {
		_, offset := at.Zone()
		return time.FixedZone(name, offset), nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, fault.Invalid("there is no time zone %.80q: give a name such as Europe/Berlin, or an offset such as +02:00", name)
	}
	return zone, nil
}

type finder func(context.Context, readings.Query) (readings.Page, error)

// answer completes a query from params, and runs it.
func (l Lookup) answer(ctx context.Context, caller access.Principal, params api.ReadingsParams, query readings.Query, find finder) (_ api.Readings, err error) {
	if params.Limit < 0 {
		return api.Readings{}, fault.Invalid("the limit must not be negative")
	}
	query.Limit = cmp.Or(params.Limit, math.MaxInt)
	if query.After, err = decodeBookmark(params.After); err != nil {
		return api.Readings{}, err
	}
	if params.Allow != nil {
		caller = caller.InvokeOnly(params.Allow)
	}
	if err := l.Answers.Hold(ctx, caller.Key(), pageMemory); err != nil {
		return api.Readings{}, err
	}
	if query.Sources, err = l.sources(caller, params); err != nil { // The rights are those after the wait.
		return api.Readings{}, err
	}
	page, err := find(ctx, query)
	if err != nil {
		return api.Readings{}, err
	}
	return viewOf(page), nil
}

func viewOf(page readings.Page) api.Readings {
	view := api.Readings{Readings: make([]api.Reading, len(page.Rows))}
	for i, row := range page.Rows {
		reading := api.Reading{NodeID: row.Source.NodeID, Node: row.Source.Label, Name: row.Name, AtMs: row.At, Value: row.Value}
		if row.Summary != nil {
			reading.Value, reading.Count = row.Summary.Value(), row.Summary.Count
		}
		view.Readings[i] = reading
	}
	if page.Next != nil {
		view.More, view.Next = true, base64.RawURLEncoding.EncodeToString(peerjson.MustMarshal(page.Next))
	}
	return view
}

func decodeBookmark(text string) (bookmark *readings.Bookmark, _ error) {
	if text == "" {
		return nil, nil
	}
	decoded, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || json.Unmarshal(decoded, &bookmark) != nil {
		return nil, fault.Invalid(`"after" must be the "next" of an earlier answer`)
	}
	return bookmark, nil
}

// Erase deletes readings of one node. Whether the caller may change anything is for
// the operation to check.
func (l Lookup) Erase(ctx context.Context, caller access.Principal, params api.EraseParams) (erased api.Erased, _ error) {
	switch {
	case strings.TrimSpace(params.Node) == "" || pairing.IsTag(params.Node):
		return erased, fault.Invalid("name one node whose readings are to be erased")
	case params.All == (params.Name != ""):
		return erased, fault.Invalid("give either the name of a reading or all")
	}
	view, err := caller.Readings()
	if err != nil {
		return erased, err
	}
	if params.All && view.Narrowed() {
		return erased, fault.Forbidden("a token with allow can erase readings only by their name").Because("not-allowed")
	}
	sources, err := l.sources(caller, api.ReadingsParams{Node: params.Node, Name: params.Name, Revoked: params.Revoked})
	if err != nil {
		return erased, err
	}
	before := int64(math.MaxInt64)
	if params.BeforeMs != nil {
		before = *params.BeforeMs
	}
	for _, source := range sources {
		count, err := l.Keeper.Erase(ctx, source.Owner, params.Name, before)
		erased.NodeID = source.NodeID
		erased.Erased += count
		if err != nil {
			return erased, err
		}
	}
	return erased, nil
}
