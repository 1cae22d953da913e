package admit_test

import (
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/state/store"
	"github.com/nodegate/nodegate/pairing"
)

func openStore(t testing.TB) *store.Store {
	db, err := store.Open(filepath.Join(t.TempDir(), "db"))
	Check(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func open(t testing.TB, db pairing.Store) *pairing.Registry {
	r, err := pairing.Open(db)
	Check(t, err)
	return r
}

// visitor is a connection that remembers what it was told.
type visitor struct {
	pairing.Applicant
	token   string
	refusal error
}

func from(ip string) pairing.Origin { return pairing.Origin{Addr: netip.MustParseAddr(ip)} }

func visit(ip string) *visitor {
	v := &visitor{}
	v.Applicant = pairing.Applicant{
		Origin: from(ip), Opened: time.Now(),
		Approved: func(_ *pairing.Node, token string) error { v.token = token; return nil },
		Refused:  func(reason error) { v.refusal = reason },
	}
	return v
}

func ask(t testing.TB, r *pairing.Registry, ip, id string, commands ...string) *visitor {
	v := visit(ip)
	Check(t, r.Ask(&v.Applicant, pairing.Declaration{NodeID: id, Commands: commands}))
	return v
}

func approve(t testing.TB, r *pairing.Registry, choice pairing.Choice) *pairing.Node {
	_, node, err := r.Approve(r.Pending()[0].ID, choice)
	Check(t, err)
	return node
}

func TestRequestsAndApprovalsLastFiveMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := open(t, openStore(t))
		retry := func(after time.Duration) *visitor {
			time.Sleep(after)
			v := ask(t, r, "10.0.0.1", "pi")
			r.Leave(&v.Applicant)
			return v
		}
		retry(0)
		id := r.Pending()[0].ID
		retry(4 * time.Minute)
		retry(4 * time.Minute)
		Equal(t, "the id after retries", r.Pending()[0].ID, id)

		approve(t, r, pairing.Choice{})
		Equal(t, "a late retry's token", retry(pairing.RequestTime).token, "")
		Equal(t, "what it raised", r.Pending()[0].Kind, pairing.KindReplace)

		approve(t, r, pairing.Choice{})
		_, err := r.Revoke("pi")
		Check(t, err)
		Equal(t, "the token of a revoked approval", retry(time.Second).token, "")
	})
}

func TestAdoption(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := open(t, openStore(t))
		offer := func(token string) int {
			Equal(t, "the refusal", r.OfferToken(&visit("10.0.0.1").Applicant, pairing.Declaration{NodeID: "pi"}, token), pairing.ErrTokenUnknown)
			return len(r.Pending())
		}
		Equal(t, "requests for a short token", offer(strings.Repeat("x", 31)+" "), 0)
		Equal(t, "requests for a long one", offer(strings.Repeat("x", 32)), 1)
		time.Sleep(23 * time.Hour)
		Equal(t, "requests with another token", offer(strings.Repeat("y", 32)), 2)
		time.Sleep(time.Hour)
		Equal(t, "requests after a day", len(r.Pending()), 1)
	})
}

func TestApprovalGrantsOnlyWhatWasShown(t *testing.T) {
	db := openStore(t)
	r := open(t, db)
	v := ask(t, r, "10.0.0.1", " pi ", "a", "b", pairing.GuardCommand)
	_, _, err := r.Approve(r.Pending()[0].ID, pairing.Choice{Commands: []string{pairing.GuardCommand}})
	Fails(t, err, "cannot grant")
	Equal(t, "granted", approve(t, r, pairing.Choice{Commands: []string{"a"}}).Granted, []string{"a"})

	hello := func(commands ...string) []pairing.Request {
		_, err := r.Hello(pairing.Declaration{NodeID: "pi", Commands: commands}, v.token, v.Origin)
		Check(t, err)
		return r.Pending()
	}
	Equal(t, "requests for declined commands", len(hello("a", "b", pairing.GuardCommand)), 0)
	shown := hello("a", "c")[0].ID
	Equal(t, "the request after a hello with none, and with fewer", []string{hello()[0].ID, hello("a")[0].ID}, []string{shown, shown})
	hello("a", "c", "system.run")
	_, _, err = r.Approve(shown, pairing.Choice{})
	Fails(t, err, "no request")

	_, err = r.Reject(r.Pending()[0].ID, false)
	Check(t, err)
	r = open(t, db)
	Equal(t, "requests after a rejection and a restart", len(hello("a", "c", "system.run")), 0)
	Equal(t, "granted", r.Node("pi").Granted, []string{"a"})
}

func TestFloodsCrowdOutTheirOwnRequests(t *testing.T) {
	r := open(t, openStore(t))
	neighbour, elsewhere := ask(t, r, "10.0.0.1", "neighbour"), ask(t, r, "10.0.1.1", "elsewhere")
	first := ask(t, r, "10.0.0.1", "broken")
	for range 100 {
		ask(t, r, "10.0.0.1", "broken")
	}
	Equal(t, "requests", len(r.Pending()), 17)
	for i := range 1000 {
		ask(t, r, fmt.Sprintf("2001:db8:%x::%x", i%40, i), fmt.Sprint("flood", i))
	}
	Equal(t, "requests", len(r.Pending()), 256)
	Equal(t, "refusals", []error{neighbour.refusal, elsewhere.refusal, first.refusal}, []error{nil, nil, pairing.ErrCrowdedOut})
}

func TestForeverSurvivesARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := openStore(t)
		r := open(t, db)
		ask(t, r, "10.0.0.1", "pi")
		_, err := r.Reject(r.Pending()[0].ID, true)
		Check(t, err)
		time.Sleep(1000 * time.Hour)
		r = open(t, db)
		Equal(t, "asking", r.Ask(&visit("10.0.0.1").Applicant, pairing.Declaration{NodeID: "pi"}), pairing.ErrHeld)
		_, _, err = r.Unblock("pi")
		Check(t, err)
		ask(t, open(t, db), "10.0.0.1", "pi")
	})
}

// gatedStore lets a test stand in the middle of a write, or fail it.
type gatedStore struct {
	*store.Store
	during func() error
}

func (s *gatedStore) SavePairing(change pairing.Change) error {
	if err := s.during(); err != nil {
		return err
	}
	return s.Store.SavePairing(change)
}

func TestHelloNeitherWaitsForAWriteNorUndoesIt(t *testing.T) {
	db := &gatedStore{openStore(t), func() error { return nil }}
	r := open(t, db)
	_, token, err := r.Add(pairing.Declaration{NodeID: "pi", Commands: []string{"a"}}, "", nil)
	Check(t, err)
	db.during = func() error {
		_, err := r.Hello(pairing.Declaration{NodeID: "pi", Version: "2"}, token, from("10.0.0.1"))
		return err
	}
	_, err = r.Ungrant("pi", pairing.Grant{Commands: []string{"a"}})
	Check(t, err)
	Equal(t, "version and grants", []any{r.Node("pi").Version, len(r.Node("pi").Granted)}, []any{"2", 0})
	_, err = r.Revoke("pi")
	Check(t, err)
	Equal(t, "the node", r.Node("pi"), nil)
}

func TestFailedWriteChangesNothing(t *testing.T) {
	db := &gatedStore{openStore(t), func() error { return errors.New("disk full") }}
	r := open(t, db)
	v := ask(t, r, "10.0.0.1", "pi")
	_, _, err := r.Approve(r.Pending()[0].ID, pairing.Choice{})
	Fails(t, err, "nothing was changed", "disk full")
	Equal(t, "what the node heard", []any{v.token, v.refusal, len(r.Nodes())}, []any{"", nil, 0})
	db.during = func() error { return nil }
	approve(t, r, pairing.Choice{})
	Equal(t, "the token's length", len(v.token), 32)
}

func TestFind(t *testing.T) {
	r := open(t, openStore(t))
	for id, name := range map[string]string{"abc123": "Kitchen Pi", "abc456": "Büro", "hall": "Twin", "xyz": "twin", "other": "hall"} {
		_, _, err := r.Add(pairing.Declaration{NodeID: id, DisplayName: name}, "", nil)
		Check(t, err)
	}
	for query, want := range map[string]string{"kitchen-pi": "abc123", "BÜRO": "abc456", "abc4": "abc456", "hall": "hall"} {
		node, err := r.Find(query)
		Check(t, err)
		Equal(t, query, node.NodeID, want)
	}
	for query, want := range map[string]string{"abc": `["abc123" "abc456"]`, "twin": `["hall" "xyz"]`, "x": "unknown node", "???": "unknown node"} {
		_, err := r.Find(query)
		Fails(t, err, want)
	}
}
