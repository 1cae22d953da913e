package mqtt

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/nodegate/nodegate/pairing"
)

// The levels that follow a node's in a topic.
const (
	levelStatus  = "status"
	levelReading = "reading"
	levelInvoke  = "invoke"
	levelResult  = "result"
	// These serve Home Assistant.
	levelValue  = "value"
	levelEvent  = "event"
	levelImage  = "image"
	levelNotify = "notify"
)

const (
	online  = "online"
	offline = "offline"
	// birthTopic is where Home Assistant says that it has started.
	birthTopic = "homeassistant/status"
)

// topics makes those of one gateway.
type topics struct {
	prefix string
	// id stands for the prefix where only letters, digits and dashes may.
	id string
}

func newTopics(prefix string) topics { return topics{prefix: prefix, id: "nodegate-" + digest(prefix)} }

// under joins levels that are already escaped.
func (t topics) under(levels ...string) string { return t.prefix + "/" + strings.Join(levels, "/") }

// config returns the discovery topic of a device.
func (t topics) config(deviceID string) string {
	return "homeassistant/device/" + t.id + "/" + deviceID + "/config"
}

// digest returns a short id that nobody can make two texts share.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:10])
}

// escape makes a name one level of a topic. As in a URL, it writes %XX for each byte of what
// means something to a broker or to Home Assistant, or makes a broker hang up.
func escape(name string) string {
	var level strings.Builder
	for name != "" {
		r, size := utf8.DecodeRuneInString(name)
		if r != utf8.RuneError && unicode.IsPrint(r) && !strings.ContainsRune("%/+#${}~", r) {
			level.WriteString(name[:size])
		} else {
			for _, b := range []byte(name[:size]) {
				fmt.Fprintf(&level, "%%%02X", b)
			}
		}
		name = name[size:]
	}
	return level.String()
}

// levelOf returns a node's level: its name, or its id if it has no name that means it alone.
func levelOf(registry *pairing.Registry, node *pairing.Node) string {
	if node.Alias != "" {
		if found, err := registry.Find(node.Alias); err == nil && found.Serial == node.Serial {
			return escape(node.Alias)
		}
	}
	return escape(node.NodeID)
}
