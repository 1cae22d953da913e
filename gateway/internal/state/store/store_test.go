package store_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/state/audit"
	"github.com/nodegate/nodegate/gateway/internal/state/store"
)

func TestUnusableDatabaseIsRefusedAndUntouched(t *testing.T) {
	path := filepath.Join(t.TempDir(), "odd ?#% name.db")
	db, err := store.Open(path)
	Check(t, err)
	Check(t, db.SetSetting("padding", bytes.Repeat([]byte("x"), 100_000)))
	Check(t, db.Close())
	whole, err := os.ReadFile(path)
	Check(t, err)

	newer, overwritten := bytes.Clone(whole), bytes.Clone(whole)
	binary.BigEndian.PutUint32(newer[60:], 99) // user_version
	copy(overwritten[8192:], bytes.Repeat([]byte{0xAA}, 4096))
	for name, c := range map[string]struct {
		content []byte
		want    string
	}{
		"empty": {[]byte{}, "damaged"}, "truncated": {whole[:len(whole)/2], "damaged"}, "overwritten": {overwritten, "damaged"},
		"text": {[]byte("not a database at all, but some text"), "damaged"}, "newer": {newer, "from a newer nodegate"},
	} {
		path := filepath.Join(t.TempDir(), name+".db")
		Check(t, os.WriteFile(path, c.content, 0o600))
		_, err := store.Open(path)
		Fails(t, err, path, c.want)
		after, err := os.ReadFile(path)
		Check(t, err)
		Equal(t, name+" is untouched", bytes.Equal(after, c.content), true)
	}
}

func TestNoiseDoesNotPushOutDecisions(t *testing.T) {
	db, err := store.Open(filepath.Join(t.TempDir(), "db"))
	Check(t, err)
	defer db.Close()
	Check(t, db.AppendEvents([]audit.Event{{Kind: audit.KindApproved, Message: "approved"}}, 2))
	for i := range 5 {
		Check(t, db.AppendEvents([]audit.Event{{Kind: audit.KindRefused, Message: fmt.Sprint("noise ", i)}}, 2))
	}
	events, err := db.Events(audit.Filter{Limit: 100})
	Check(t, err)
	var messages []string
	for _, event := range events {
		messages = append(messages, event.Message)
	}
	Equal(t, "what is kept", messages, []string{"approved", "noise 3", "noise 4"})
}
