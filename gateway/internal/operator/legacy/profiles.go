package legacy

import (
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	_ "modernc.org/sqlite" // Later versions keep their profiles in SQLite.

	"github.com/nodegate/nodegate/gateway/config"
)

// A profile is a key or a sign-in that the original kept outside its config.
type profile struct {
	credential
	id, provider string
}

// readProfiles returns the default agent's profiles, and then those that it
// inherits. Among one file's, the original's choice comes first.
func (s *source) readProfiles() (profiles []profile, err error) {
	dirs := slices.Compact([]string{s.agentDir(), s.path("agents/main/agent"), s.path("agent")})
	for _, dir := range dirs {
		database := filepath.Join(dir, "openclaw-agent.sqlite")
		stored := s.readDatabase(database, `SELECT store_json FROM auth_profile_store WHERE store_key = 'primary'`)
		profiles = append(profiles, s.profilesIn(database, stored)...)
		for _, name := range []string{"auth-profiles.json", "auth.json"} {
			path := filepath.Join(dir, name)
			if stored, err = readOptional(path); err != nil {
				return nil, err
			}
			profiles = append(profiles, s.profilesIn(path, stored)...)
		}
	}
	database := s.path("state/openclaw.sqlite")
	stored := s.readDatabase(database, `SELECT value_json FROM config_machine_state WHERE state_key = 'authProfiles.store'`)
	if path := s.path("credentials/oauth.json"); exists(path) {
		s.report.leave("%s, because %v", path, errSignIn)
	}
	return append(profiles, s.profilesIn(database, stored)...), nil
}

// readDatabase returns the object that a query selects, if there is one.
func (s *source) readDatabase(path, query string) object {
	if !exists(path) {
		return nil
	}
	stored, err := queryObject(path, query)
	if err != nil {
		s.report.leave("all of %s, with any keys and sessions in it: %v", path, err)
		return nil
	}
	s.report.leave("what %s holds besides keys, such as newer sessions", path)
	return stored
}

func queryObject(path, query string) (object, error) {
	// Only an immutable database is opened without writing beside it, and that ignores its log.
	if log, err := os.Stat(path + "-wal"); err == nil && log.Size() > 0 {
		return nil, errors.New("it is in use, or was not closed: start and stop the old gateway, and import again")
	}
	uri := url.URL{Scheme: "file", Opaque: (&url.URL{Path: filepath.ToSlash(path)}).EscapedPath(), RawQuery: "mode=ro&immutable=1"}
	db, err := sql.Open("sqlite", uri.String())
	if err != nil {
		return nil, err
	}
	defer db.Close()
	var text []byte
	err = db.QueryRow(query).Scan(&text)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return config.ParseJSON5(text)
}

func (s *source) profilesIn(path string, stored object) (profiles []profile) {
	entries := asObject(stored["profiles"])
	if entries == nil { // The oldest form has one entry for each provider, at the top.
		entries = stored
	}
	for _, id := range sortedKeys(entries) {
		entry := asObject(entries[id])
		if entry["type"] == nil && entry["key"] == nil && entry["apiKey"] == nil && entry["mode"] == nil {
			continue
		}
		p := profile{id: id, credential: profileCredential(entry)}
		p.where = fmt.Sprintf("the profile %q in %s", id, path)
		p.provider, _, _ = strings.Cut(strings.ToLower(id), ":")
		if named := asText(entry["provider"]); named != "" {
			p.provider = strings.ToLower(named)
		}
		profiles = append(profiles, p)
	}
	rank := func(p profile) int {
		preferred := slices.Concat(
			asList(asObject(stored["order"])[p.provider]),
			asList(asObject(s.at("auth.order"))[p.provider]),
			[]any{asObject(stored["lastGood"])[p.provider], p.provider + ":default", p.id},
		)
		return slices.IndexFunc(preferred, func(id any) bool { return asText(id) == strings.TrimSpace(p.id) })
	}
	slices.SortStableFunc(profiles, func(a, b profile) int { return rank(a) - rank(b) })
	return profiles
}

func profileCredential(entry object) credential {
	if entry["type"] == "oauth" || entry["mode"] == "oauth" {
		return credential{unusable: errSignIn}
	}
	if expires, ok := entry["expires"].(float64); ok && expires > 0 && expires < float64(time.Now().UnixMilli()) {
		return credential{unusable: errors.New("it has expired")}
	}
	for _, name := range []string{"keyRef", "key", "apiKey", "tokenRef", "token"} {
		if entry[name] != nil && entry[name] != "" {
			return credential{value: entry[name]}
		}
	}
	return credential{unusable: errors.New("it holds no key")}
}
