package legacy

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/internal/chat/transcript"
)

type sessionEntry struct {
	SessionID     string  `json:"sessionId"`
	SessionFile   string  `json:"sessionFile"`
	UpdatedAt     float64 `json:"updatedAt"`
	Label         string  `json:"label"`
	DisplayName   string  `json:"displayName"`
	ThinkingLevel string  `json:"thinkingLevel"`
	VerboseLevel  string  `json:"verboseLevel"`
	TotalTokens   float64 `json:"totalTokens"`
}

// oldSession is a session with the file of its transcript.
type oldSession struct {
	*transcript.Session
	path string // empty if it has none
	size int64
	// rank says which of the entries for one key the original served, lowest first.
	rank int
}

// readSessions returns the sessions under their keys here, those that the
// original served before their doubles.
func (s *source) readSessions() (sessions []oldSession, err error) {
	stores := map[string]string{filepath.Join(s.dir, "sessions", "sessions.json"): s.defaultAgent()}
	agents, _ := os.ReadDir(filepath.Join(s.dir, "agents")) // No folder, no agents.
	ids := []string{s.defaultAgent()}
	for _, agent := range agents {
		ids = append(ids, agent.Name())
	}
	for _, id := range slices.Backward(ids) {
		stores[filepath.Join(s.dir, "agents", id, "sessions", "sessions.json")] = id
		stores[s.path(strings.ReplaceAll(s.text("session.store"), "{agentId}", id))] = id
	}
	for _, store := range slices.Sorted(maps.Keys(stores)) {
		var entries map[string]sessionEntry
		if !exists(store) || filepath.Ext(store) == "" {
			continue
		}
		if err := config.ReadJSON5Into(store, &entries); err != nil {
			return nil, err
		}
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			if entries[key].SessionID == "" {
				return nil, fmt.Errorf("%s: the session %q has no sessionId", store, key)
			}
			sessions = append(sessions, s.convert(filepath.Dir(store), stores[store], key, entries[key]))
		}
	}
	slices.SortStableFunc(sessions, func(a, b oldSession) int { return a.rank - b.rank })
	return sessions, nil
}

func (s *source) convert(dir, agentID, key string, entry sessionEntry) oldSession {
	old := oldSession{rank: 1}
	switch {
	case key == "global" && s.text("session.scope") == "global":
		key, old.rank = transcript.MainKey, 0
	case key != "global" && key != "unknown" && !strings.HasPrefix(key, "agent:"):
		key, old.rank = "agent:"+agentID+":"+key, 2
	}
	if rest, ok := strings.CutPrefix(key, "agent:"+s.defaultAgent()+":"); ok {
		key = "agent:main:" + rest
	} else if strings.HasPrefix(key, "agent:main:") && old.rank > 0 { // Another agent was the default.
		old.rank = 3
	}
	old.Session = transcript.NewSession(key)
	old.ID, old.UpdatedAt, old.TotalTokens = entry.SessionID, int64(entry.UpdatedAt), int(entry.TotalTokens)
	old.Label, old.DisplayName = entry.Label, cmp.Or(entry.DisplayName, entry.Label)
	old.Options = map[string]string{"thinkingLevel": entry.ThinkingLevel, "verboseLevel": entry.VerboseLevel}
	maps.DeleteFunc(old.Options, func(_, value string) bool { return value == "" })

	// The recorded path is stale if the folder has moved.
	name := filepath.Base(entry.SessionID) + ".jsonl"
	for _, path := range []string{filepath.Join(dir, filepath.Base(entry.SessionFile)), entry.SessionFile, filepath.Join(dir, name), filepath.Join(s.dir, "sessions", name)} {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			old.path, old.size = path, info.Size()
			break
		}
	}
	return old
}

// newSessions returns those that nodegate has never had. One whose key is taken
// becomes an archive, so that neither transcript is lost. So does one that would
// be private to another device than it was there.
func (im *importer) newSessions(sessions []oldSession) (fresh []oldSession, err error) {
	taken, repeated := map[string]bool{}, map[string]bool{}
	for _, old := range sessions {
		if im.before.Sessions[old.ID] {
			if !slices.ContainsFunc(fresh, func(other oldSession) bool { return other.ID == old.ID }) {
				repeated[old.ID] = true
			}
			continue
		}
		var ours *transcript.Session
		if im.store != nil {
			if ours, err = im.store.Session(old.Key); err != nil {
				return nil, err
			}
		}
		owner, private := transcript.Owner(old.Key)
		occupied := ours != nil || taken[old.Key] || private && im.otherOwner[owner]
		if occupied && old.path == "" {
			continue
		} else if occupied {
			im.report.take("a second transcript of the session %q, as %s", old.Key, transcript.ArchivePrefix+old.ID)
			old.Key, old.DisplayName, old.Label = transcript.ArchivePrefix+old.ID, old.Key, ""
		} else if old.path == "" {
			im.report.leave("the transcript of the session %q, which was not found", old.Key)
		}
		fresh, taken[old.Key], im.before.Sessions[old.ID] = append(fresh, old), true, true
	}
	if im.report.Sessions = len(fresh); len(repeated) > 0 {
		im.report.leave("sessions that were imported before, with anything added to them since: %d", len(repeated))
	}
	return fresh, nil
}
