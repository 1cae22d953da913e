package pairing

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// A node that speaks OpenClaw's protocol has a key, and its id is that key's hash. Its
// transport checks the signature, and says so in Origin.Keyed. The token is still needed,
// since a signature does not name the gateway and so could have been relayed.

// ErrKeyedID refuses a connection that has not shown the key to which its id belongs.
var ErrKeyedID = errors.New("that id belongs to the key of a paired OpenClaw device")

// HasKey reports whether the node's id is that of its key.
func (n *Node) HasKey() bool { return n.LastOrigin.Keyed }

// SpeaksOpenClaw reports whether the connection is in OpenClaw's protocol.
func (o Origin) SpeaksOpenClaw() bool { return o.Keyed }

// SpeaksOpenClaw is that of the node's Origin.
func (n *Node) SpeaksOpenClaw() bool { return n.HasKey() }

// NeedsGrantByName is that of the node's Origin.
func (n *Node) NeedsGrantByName(command string) bool { return n.LastOrigin.NeedsGrantByName(command) }

// lacksKey reports whether an id is a paired key's, and origin has shown none. The caller holds mu.
func (r *Registry) lacksKey(id string, origin Origin) bool {
	node := r.nodes[id]
	return node != nil && node.HasKey() && !origin.Keyed
}

// IsDead reports whether a token was revoked or replaced, and notes the attempt if so.
func (r *Registry) IsDead(token string, origin Origin) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stops(blockKey{token: HashToken(token)}, origin.Addr)
}

// The parts of a command's name that say that it runs programs, writes files or drives a
// machine. They go beyond today's commands, since OpenClaw adds some in most releases.
var powerfulWords = []string{
	"browser", "computer", "desktop", "mcp", "shell", "terminal", "workspace",
	"act", "actions", "append", "control", "create", "delete", "edit", "eval", "exec", "execute", "install", "kill", "launch", "mkdir",
	"move", "patch", "put", "reboot", "remove", "rename", "resume", "run", "spawn", "update", "upload", "write",
}

// readOnly are the commands that have such a word, and yet change nothing.
var readOnly = []string{"system.execApprovals.get", "system.run.prepare"}

// wordOfCommand finds the words of fs.writeFile, fs.write_file and FS.WRITE alike.
var wordOfCommand = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+`)

// NeedsGrantByName reports whether no approval and no invite gives a command to a node
// from origin. A fresh OpenClaw host runs whatever it is sent, with no guard of its own.
func (o Origin) NeedsGrantByName(command string) bool {
	if command == GuardCommand || !o.Keyed {
		return command == GuardCommand
	}
	if slices.Contains(readOnly, command) {
		return false
	}
	return slices.ContainsFunc(wordOfCommand.FindAllString(command, -1), func(word string) bool {
		return slices.Contains(powerfulWords, strings.ToLower(word))
	})
}

// Unapprovable returns those of the commands that only a grant by name gives.
func (o Origin) Unapprovable(commands []string) (byName []string) {
	for _, command := range commands {
		if o.NeedsGrantByName(command) {
			byName = append(byName, command)
		}
	}
	return byName
}

// Approvable returns those of the commands that an approval or an invite can give.
func (o Origin) Approvable(commands []string) (approvable []string) {
	for _, command := range commands {
		if !o.NeedsGrantByName(command) {
			approvable = append(approvable, command)
		}
	}
	return approvable
}

// renew returns the change that gives a paired key a new token, and counts the use. The
// node keeps its rights, and gains none.
func (i Invite) renew(old *Node, claim Declaration, origin Origin, token TokenHash) Change {
	change := old.reissue(claim, token)
	node := change.Nodes[0]
	node.InviteID, node.UnheardTokens, node.LastOrigin = i.ID, 1, origin
	i.Used++
	change.Invites, change.Blocks = []Invite{i}, []Block{deadToken(old)}
	return change
}
