// Package nodehost is "nodegate node": it makes the machine that it runs on a
// node, whose commands are the executables in a folder.
package nodehost

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"go.uber.org/zap"

	"github.com/nodegate/nodegate/discovery"
	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/client"
	"github.com/nodegate/nodegate/gateway/internal/filecopy"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands/declared"
	"github.com/nodegate/nodegate/gateway/internal/nodehost/unsent"
	"github.com/nodegate/nodegate/gateway/internal/release"
	"github.com/nodegate/nodegate/gateway/internal/statedir"
)

// TokenVariable can hold Options.Token, which a command line would show to
// every user of the machine.
const TokenVariable = "NODEGATE_NODE_TOKEN" //nolint:gosec // A name, not a secret.

const (
	rescanInterval = 2 * time.Second
	// maxRunning is how many scripts and programs run at once.
	maxRunning = 32
)

// Options change what the node remembers. What is left empty stays.
type Options struct {
	Home statedir.Home
	// Program is the name by which messages call this program. The default is "nodegate".
	Program string
	// Address is the gateway's host, with or without a port, or a join URL.
	Address     string
	NodeID      string
	DisplayName string
	Token       string
	Fingerprint string
	Plaintext   bool
	// Forget drops the remembered gateway, token and pin, unless Address is the
	// join URL that gave them.
	Forget bool
	// TakeOver names the identity file of another node program to continue as.
	TakeOver string
	// AllowRun are the programs that system.run may start. It is never remembered,
	// and nothing that a gateway sends can change it.
	AllowRun []string
	// AllowEnv are patterns of the variables that a caller of system.run may set,
	// beyond the locale, TZ and TERM. Like AllowRun, it is never remembered.
	AllowEnv []string
	// AllowFiles are the folders of file.get and file.put, each as DIR or DIR:ro.
	// Like AllowRun, it is never remembered.
	AllowFiles []string
	// CheckSchema, if set, finds mistakes in a script's JSON Schema, for a warning in the
	// log. The gateway warns of them in any case.
	CheckSchema func(schema []byte) error
	// Choose picks one of several gateways that were discovered.
	Choose func([]Found) (Found, error)
}

type builtInCommand func(context.Context, client.Invocation) ([]byte, error)

type host struct {
	log        *zap.Logger
	started    time.Time
	home       statedir.Home
	program    string
	dir        string
	allowRun   []string
	envPolicy  envPolicy
	identity   identity
	spoolSpace *spoolSpace
	builtIn    map[string]builtInCommand
	// rescans has watch look now, and close the channel that it is sent once it has.
	rescans     chan chan struct{}
	checkSchema func(schema []byte) error
	files       files
	// scripts are the names in the commands folder, as it was last scanned.
	scripts  atomic.Pointer[[]string]
	node     *client.Node
	sender   *unsent.Sender // nil if this system cannot have readings
	lastSaid string         // of the connection
}

// Run is a node until ctx ends. It then stops the programs that still run, and waits for them.
func Run(ctx context.Context, options Options, log *zap.Logger) error {
	for _, pattern := range options.AllowRun {
		if _, err := filepath.Match(pattern, ""); err != nil {
			return fmt.Errorf("--allow-run %q: %w", pattern, err)
		}
		if strings.Contains(pattern, ",") { // A path may have one, so this is no error.
			log.Warn(fmt.Sprintf("--allow-run %q is one pattern, since a comma separates nothing: repeat the flag for each program", pattern))
		}
	}
	policy, err := newEnvPolicy(options, runtime.GOOS)
	if err != nil {
		return err
	}
	var join *discovery.JoinURL
	var joinAddresses []string
	if discovery.IsJoinURL(options.Address) {
		parsed, err := discovery.ParseJoinURL(options.Address)
		if err != nil {
			return err
		}
		join, joinAddresses = &parsed, parsed.Addresses
	}
	unlock, err := options.Home.Lock("node")
	if err != nil {
		return err
	}
	defer unlock()
	path := options.Home.Path("node.json")
	stored, err := loadIdentity(path)
	if err != nil {
		return err
	}
	h := &host{
		log:         log,
		started:     time.Now(),
		home:        options.Home,
		program:     cmp.Or(options.Program, fullProgram),
		rescans:     make(chan chan struct{}),
		dir:         options.Home.Path("commands"),
		allowRun:    options.AllowRun,
		envPolicy:   policy,
		checkSchema: options.CheckSchema,
		identity:    stored,
		spoolSpace:  newSpoolSpace(filepath.Dir(path)),
	}
	invite, err := h.identity.apply(options, join)
	if err != nil {
		return err
	}
	switch {
	case options.Forget && stored.joinedWith(join):
		log.Info("--forget is ignored, because this join URL has been used here and cannot pair again")
	case options.Forget && stored.Token != "":
		log.Warn("--forget drops the token and the pin at every start: leave it out of a service's command line. " +
			"The old pairing stays in node.json until the new one is approved, so keep this running until then")
	}
	if err := os.MkdirAll(h.dir, 0o700); err != nil {
		return err
	}
	h.linkAsNodegate()
	if err := h.addBuiltIns(options); err != nil {
		return err
	}
	if h.identity.Address == "" {
		h.identity.Address, err = h.discover(ctx, options.Choose)
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
	}

	scripts := h.scan(nil)
	h.node = client.New(client.Config{
		Declaration:     h.declaration(scripts),
		Credentials:     h.identity.Credentials,
		Plaintext:       h.identity.Plaintext,
		Invite:          invite,
		InviteAddresses: joinAddresses,
		Locate:          locator(joinAddresses),
		HandleStream:    h.handle,
		WorkTime:        scriptTime,
		FinishOffline:   true,
		MaxRunning:      maxRunning,
		MaxStreams:      maxStreams,
		Unqueued:        []string{"device.info", "system.which"},
		OnState:         h.report,
		Save: func(credentials client.Credentials) error {
			updated := h.identity
			updated.Credentials = credentials
			if updated == stored {
				return nil
			}
			stored = updated
			return updated.save(path)
		},
	})
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watching.Go(func() { h.watch(ctx, scripts) })
	h.sender = h.newSender()
	if h.sender != nil {
		watching.Go(func() { h.sender.Run(ctx) })
	}
	defer h.serveLocally(ctx, options.Home)()
	return h.node.Run(ctx)
}

// addBuiltIns offers the commands that this machine and its owner allow.
func (h *host) addBuiltIns(options Options) error {
	h.builtIn = map[string]builtInCommand{
		"device.info":  h.deviceInfo,
		"system.run":   h.run,
		"system.which": which,
	}
	if desktop, found := findNotifier(runtime.GOOS); found {
		h.builtIn[declared.Notify] = desktop.notify
	}
	if len(options.AllowFiles) == 0 {
		return nil
	}
	folders, err := filecopy.NewFolders(options.AllowFiles, options.Home.Path(), h.dir)
	if err != nil {
		return fmt.Errorf("--allow-files %w", err)
	}
	h.files = files{folders, h.rescan}
	h.builtIn[declared.FileGet], h.builtIn[declared.FilePut] = h.files.get, h.files.put
	return nil
}

// builtInFor returns nil for a command that is a script's.
func (h *host) builtInFor(command string) builtInCommand {
	replaceable := command == declared.Notify || command == declared.FileGet || command == declared.FilePut
	if replaceable && slices.Contains(*h.scripts.Load(), command) {
		return nil
	}
	return h.builtIn[command]
}

// scan looks at the commands folder, and remarks on what has changed.
func (h *host) scan(before *folder) *folder {
	now := new(readFolder(h.dir, h.checkSchema))
	h.scripts.Store(&now.scripts)
	if before == nil || !slices.Equal(now.scripts, before.scripts) {
		h.log.Info(fmt.Sprintf("node %q offers %q; each executable in %s is a command", h.identity.NodeID, h.declaration(now).Commands, h.dir))
	}
	for _, problem := range now.problems {
		if before == nil || !slices.Contains(before.problems, problem) {
			h.log.Warn(problem)
		}
	}
	return now
}

func (h *host) watch(ctx context.Context, known *folder) {
	tick := time.NewTicker(rescanInterval)
	defer tick.Stop()
	for {
		scanned := make(chan struct{})
		select {
		case <-ctx.Done():
			return
		case scanned = <-h.rescans:
		case <-tick.C:
		}
		now := h.scan(known)
		if !reflect.DeepEqual(now, known) {
			h.node.Declare(h.declaration(now))
		}
		known = now
		close(scanned)
	}
}

// rescan declares a script that has just arrived, so that it can be granted as soon as its copy has ended.
func (h *host) rescan(ctx context.Context) {
	scanned := make(chan struct{})
	select {
	case h.rescans <- scanned:
		<-scanned
	case <-ctx.Done():
	}
}

func (h *host) declaration(f *folder) frames.Declaration {
	names := slices.AppendSeq(slices.Clone(f.scripts), maps.Keys(h.builtIn))
	slices.Sort(names)
	return frames.Declaration{
		NodeID: h.identity.NodeID, DisplayName: cmp.Or(h.identity.DisplayName, hostName()),
		Platform: runtime.GOOS, DeviceFamily: runtime.GOOS, ModelIdentifier: runtime.GOARCH,
		Version: "nodegate " + release.Version(), Caps: []string{"system"}, Commands: slices.Compact(names), CommandInfo: f.info,
	}
}

func (h *host) handle(ctx context.Context, invocation client.Invocation) (client.Result, error) {
	result, err := h.runCommand(ctx, invocation)
	if err != nil {
		h.log.Warn(fmt.Sprintf("%q failed: %q", invocation.Command, err))
	} else {
		h.log.Info(fmt.Sprintf("ran %q", invocation.Command))
	}
	return result, err
}

func (h *host) runCommand(ctx context.Context, invocation client.Invocation) (client.Result, error) {
	builtIn := h.builtInFor(invocation.Command)
	if builtIn == nil {
		return h.runScript(ctx, invocation)
	}
	text, err := builtIn(ctx, invocation)
	return client.ResultOf(text), err
}

func (h *host) deviceInfo(context.Context, client.Invocation) ([]byte, error) {
	info := map[string]any{
		"hostname": hostName(), "os": runtime.GOOS, "arch": runtime.GOARCH, "cpus": runtime.NumCPU(),
		"version": release.Version(), "startedAtMs": h.started.UnixMilli(),
	}
	if h.sender != nil {
		info["readings"] = h.sender.Status()
	}
	return json.Marshal(info, json.Deterministic(true), peerjson.Lenient)
}

// report logs each change of the connection, and no repeat.
func (h *host) report(state client.State) {
	if h.sender != nil {
		h.sender.SetOnline(state.Phase == client.Online)
	}
	protection := "in plaintext"
	if state.Fingerprint != "" {
		protection = "with the TLS fingerprint " + state.Fingerprint
	}
	level, message := zap.InfoLevel, ""
	switch state.Phase {
	case client.AwaitingApproval:
		message = fmt.Sprintf(`waiting for approval at %s, %s; on the gateway, compare that and run "nodegate nodes approve"`, state.Address, protection)
	case client.Online:
		message = fmt.Sprintf("connected to %q at %s, %s", state.ServerName, state.Address, protection)
	case client.Offline:
		level, message = zap.WarnLevel, fmt.Sprintf("%v; trying again", state.Err)
		if errors.Is(state.Err, client.ErrWrongCertificate) {
			message += " (the token was not sent; to pair with another gateway, use --forget)"
		}
	}
	if message != h.lastSaid {
		h.log.Log(level, message)
	}
	h.lastSaid = message
}
