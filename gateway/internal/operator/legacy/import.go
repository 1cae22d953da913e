// Package legacy imports a Clawdbot or OpenClaw installation. It never changes
// the source, is all or nothing, and is safe to repeat.
package legacy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"tailscale.com/atomicfile"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/internal/chat/transcript"
	"github.com/nodegate/nodegate/gateway/internal/fleet/methods"
	"github.com/nodegate/nodegate/gateway/internal/network/certs"
	"github.com/nodegate/nodegate/gateway/internal/state/store"
	"github.com/nodegate/nodegate/pairing"
)

// importedKey is the setting that remembers what has been imported, so that
// what was revoked or deleted since does not come back.
const importedKey = "imported"

type imported struct {
	Nodes    map[string]bool `json:"nodes"`
	Sessions map[string]bool `json:"sessions"` // by session id
}

// Options say what to import where.
type Options struct {
	From   string
	Home   config.Home
	DryRun bool
	// Progress, if set, hears how many bytes of the transcripts are done.
	Progress func(done, total int64)
}

// Report is what was taken and what was left.
type Report struct {
	From        string   `json:"from"`
	DryRun      bool     `json:"dryRun"`
	Nodes       int      `json:"nodes"`
	Sessions    int      `json:"sessions"`
	Messages    int      `json:"messages"`
	BrokenLines int      `json:"brokenLines"`
	Took        []string `json:"took"`
	Left        []string `json:"left"`
	// Add are lines for a config.json that was there already. They hold no secret.
	Add []string `json:"add"`
	// MayCall would give the agent the reach that it had.
	MayCall []string `json:"mayCall"`
}

func (r *Report) take(format string, args ...any) {
	r.Took = append(r.Took, fmt.Sprintf(format, args...))
}
func (r *Report) leave(format string, args ...any) {
	r.Left = append(r.Left, fmt.Sprintf(format, args...))
}

type importer struct {
	*source
	home config.Home
	// What nodegate has. Store is nil while there is no database.
	store    *store.Store
	current  config.Config
	existing pairing.Change
	before   imported
	// otherOwner holds the ids that belong to another device here.
	otherOwner map[string]bool

	advance func(bytes int) error
}

// plan is all that is to be written, read and checked before any of it is.
type plan struct {
	nodes    []*pairing.Node
	sessions []oldSession
	stored   map[string]any    // settings of the database
	files    map[string][]byte // by path
}

// Import imports. The gateway must not be running, except for a dry run.
func Import(ctx context.Context, options Options) (*Report, error) {
	dir, err := filepath.Abs(options.From)
	if err != nil || !isStateFolder(dir) {
		return nil, fmt.Errorf("%s is no Clawdbot or OpenClaw state folder: it has no config, nodes/paired.json or sessions", options.From)
	}
	if within, err := filepath.Rel(dir, string(options.Home)); err == nil && filepath.IsLocal(within) {
		return nil, fmt.Errorf("the state folder %s must not be within %s, which is never changed", options.Home, dir)
	}
	report := &Report{From: dir, DryRun: options.DryRun}
	im := &importer{home: options.Home, otherOwner: map[string]bool{}, before: imported{map[string]bool{}, map[string]bool{}}}
	if im.source, err = readSource(dir, report); err != nil {
		return nil, err
	}
	if !options.DryRun {
		unlock, err := im.home.Lock("gateway")
		if err != nil {
			return nil, fmt.Errorf("the gateway must be stopped for an import: %w", err)
		}
		defer unlock()
	}
	defer func() {
		if im.store != nil {
			_ = im.store.Close() // What was committed is on the disk.
		}
	}()
	p, err := im.plan()
	if err != nil {
		return nil, err
	}
	var done, total int64
	for _, session := range p.sessions {
		total += session.size
	}
	im.advance = func(bytes int) error {
		if done = min(done+int64(bytes), total); options.Progress != nil {
			options.Progress(done, total)
		}
		return context.Cause(ctx)
	}
	if options.DryRun {
		return report, im.copySessions(p, func(*transcript.Session, []transcript.Entry) error { return nil })
	}
	if err := im.write(p); err != nil {
		return nil, fmt.Errorf("nothing was imported: %w", err)
	}
	return report, nil
}

func (im *importer) plan() (p plan, err error) {
	p.stored, p.files = map[string]any{importedKey: &im.before}, map[string][]byte{}
	if im.current, err = config.Load(im.home, nil); err != nil {
		return p, err
	}
	var ourWords []string
	if exists(im.home.Database()) {
		if im.store, err = store.Open(im.home.Database()); err != nil {
			return p, err
		}
		im.existing, err = im.store.LoadPairing()
		if err = cmp.Or(err, im.store.Setting(importedKey, &im.before), im.store.Setting(methods.WakeWordsKey, &ourWords)); err != nil {
			return p, err
		}
	}
	nodes, nodesErr := im.readNodes()
	sessions, sessionsErr := im.readSessions()
	certificate, certificateErr := im.certificate()
	if err := errors.Join(nodesErr, sessionsErr, certificateErr, im.planWakeWords(p, ourWords), im.planSettings(p)); err != nil {
		return p, err
	}
	if certificate != nil {
		if p.files[im.home.Certificate("bridge")], err = certs.Encode(*certificate); err != nil {
			return p, err
		}
	}
	p.nodes = im.newNodes(nodes)
	for _, node := range p.nodes {
		if len(node.Granted) > 0 {
			im.report.MayCall = append(im.report.MayCall, node.NodeID+":*")
		}
	}
	im.report.leave("pending requests, channels, and transcripts that the original had reset or deleted")
	p.sessions, err = im.newSessions(sessions)
	return p, err
}

func (im *importer) planWakeWords(p plan, ours []string) error {
	var file struct {
		Triggers []string `json:"triggers"`
	}
	path := filepath.Join(im.dir, "settings", "voicewake.json")
	if !exists(path) {
		return nil
	}
	err := config.ReadJSON5Into(path, &file)
	if theirs := methods.CleanWakeWords(file.Triggers); ours == nil {
		p.stored[methods.WakeWordsKey] = theirs
		im.report.take("the wake words %q", theirs)
	} else if !slices.Equal(ours, theirs) {
		im.report.leave("the wake words %q, since %q are set here", theirs, ours)
	}
	return err
}

func (im *importer) planSettings(p plan) error {
	settings, err := im.translate()
	if err != nil {
		return err
	}
	theirs, err := config.FromObject(im.home, "the legacy config", settings.nested())
	if err != nil {
		return err
	}
	keys := slices.Sorted(maps.Keys(settings))
	if !exists(im.home.ConfigFile()) {
		im.report.take("into %s, the settings %s", im.home.ConfigFile(), strings.Join(keys, ", "))
		text, err := json.Marshal(settings.nested(), jsontext.WithIndent("  "), json.Deterministic(true))
		p.files[im.home.ConfigFile()] = append(text, '\n')
		return err
	}
	differing := config.Differences(im.current, theirs)
	for _, key := range keys {
		if slices.Contains(differing, key) {
			im.report.Add = append(im.report.Add, im.lineToAdd(key, settings[key]))
		}
	}
	return nil
}

// lineToAdd returns a line for config.json. For a secret it is a comment, so
// that pasting it sets no wrong key.
func (im *importer) lineToAdd(key string, value any) string {
	if where := im.secretOrigins[key]; where != "" {
		return fmt.Sprintf("// %q is not shown: copy it from %s", key, where)
	}
	text, _ := json.Marshal(value, json.Deterministic(true)) // It has passed the check of the settings.
	return fmt.Sprintf("%q: %s,", key, text)
}

func (im *importer) copySessions(p plan, keep func(*transcript.Session, []transcript.Entry) error) error {
	for _, old := range p.sessions {
		if old.path == "" {
			continue
		}
		if err := im.copyTranscript(old.path, func(entries []transcript.Entry) error { return keep(old.Session, entries) }); err != nil {
			return err
		}
	}
	return nil
}

// write puts the files in place just before the commit, and takes them back if
// that fails. A crash in between leaves what a repeat completes.
func (im *importer) write(p plan) (err error) {
	if im.store == nil {
		if im.store, err = store.Open(im.home.Database()); err != nil {
			return err
		}
	}
	replaced := map[string][]byte{}
	err = im.store.Import(pairing.Change{Nodes: p.nodes}, p.stored, func(tx transcript.Tx) error {
		for _, old := range p.sessions {
			if err := tx.Save(old.Session); err != nil {
				return err
			}
		}
		err := im.copySessions(p, func(session *transcript.Session, entries []transcript.Entry) error {
			return tx.Append(session.ID, entries...)
		})
		for path, content := range p.files {
			if err == nil {
				replaced[path], _ = os.ReadFile(path) // Nil for a file that is new.
				err = cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), atomicfile.WriteFile(path, content, 0o600))
			}
		}
		return err
	})
	for path, content := range replaced {
		if err != nil && content == nil {
			_ = os.Remove(path) // It may never have been written.
		} else if err != nil {
			err = errors.Join(err, atomicfile.WriteFile(path, content, 0o600))
		}
	}
	return err
}
