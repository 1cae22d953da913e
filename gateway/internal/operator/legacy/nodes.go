package legacy

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"maps"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/internal/network/certs"
	"github.com/nodegate/nodegate/pairing"
)

const pairedFile = "nodes/paired.json"

type pairedNode struct {
	pairing.Declaration
	Token         string  `json:"token"`
	RemoteIP      string  `json:"remoteIp"`
	CreatedAt     float64 `json:"createdAtMs"`
	ApprovedAt    float64 `json:"approvedAtMs"`
	LastConnected float64 `json:"lastConnectedAtMs"`
}

var phone = regexp.MustCompile(`(?i)^(ios|ipados|android)`)

func (s *source) readNodes() (nodes []*pairing.Node, err error) {
	var paired map[string]pairedNode
	var path string
	for _, name := range []string{pairedFile, pairedFile + ".migrated"} {
		if candidate := filepath.Join(s.dir, name); len(paired) == 0 && exists(candidate) {
			if path, err = candidate, config.ReadJSON5Into(candidate, &paired); err != nil {
				return nil, err
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(paired)) {
		old := paired[id]
		if old.NodeID = id; strings.TrimSpace(old.Token) == "" || strings.TrimSpace(id) == "" {
			return nil, fmt.Errorf("%s: the node %q has no token or no id", path, id)
		}
		var scopes pairing.Scopes
		if phone.MatchString(old.Platform) {
			scopes = pairing.Scopes{pairing.ScopeTalk}
		}
		node := pairing.Imported(old.Declaration, old.Token, scopes)
		node.CreatedAt, node.ApprovedAt = timeOr(old.CreatedAt, node.CreatedAt), timeOr(old.ApprovedAt, node.ApprovedAt)
		node.LastSeen = timeOr(old.LastConnected, time.Time{})
		if addr, err := netip.ParseAddr(old.RemoteIP); err == nil {
			node.LastOrigin.Addr = addr.Unmap()
		}
		nodes = append(nodes, node)
	}
	return nodes, nil
}

func timeOr(millis float64, otherwise time.Time) time.Time {
	if millis <= 0 || millis > 1e14 {
		return otherwise
	}
	return time.UnixMilli(int64(millis))
}

// newNodes returns those that nodegate has never had.
func (im *importer) newNodes(nodes []*pairing.Node) (fresh []*pairing.Node) {
	present, gone := map[string]*pairing.Node{}, map[string]bool{}
	for _, node := range im.existing.Nodes {
		present[node.NodeID] = node
	}
	for _, block := range im.existing.Blocks {
		gone[block.NodeID] = gone[block.NodeID] || !block.Addr.IsValid()
	}
	same := 0
	for _, node := range nodes {
		switch ours := present[node.NodeID]; {
		case ours != nil && ours.Token != node.Token:
			im.otherOwner[node.NodeID] = true
			im.report.leave("the node %q, which is paired here under another token", node.NodeID)
		case ours != nil && (!slices.Equal(ours.Granted, node.Granted) || ours.Name() != node.Name()):
			im.report.leave("the node %q, whose name or grants differ here", node.NodeID)
		case ours != nil:
			same++
		case gone[node.NodeID] || im.before.Nodes[node.NodeID]:
			im.report.leave("the node %q, which was revoked here", node.NodeID)
		default:
			fresh = append(fresh, node)
		}
	}
	fresh = im.fit(fresh)
	im.report.Nodes = len(fresh)
	if same > 0 {
		im.report.leave("nodes that are here already: %d", same)
	}
	if slices.ContainsFunc(fresh, func(node *pairing.Node) bool { return slices.Contains(node.Commands, pairing.GuardCommand) }) {
		im.report.leave(`the command %s, which can lift a node's own guard: only "nodegate nodes grant" gives it`, pairing.GuardCommand)
	}
	return fresh
}

// fit gives the nodes their names, and returns those that can be imported. The
// stored name won over the node's own there, which is how a rename lasted.
func (im *importer) fit(nodes []*pairing.Node) (fitting []*pairing.Node) {
	refused := pairing.Snapshot(im.existing).Fit(nodes)
	for _, node := range nodes {
		if err := refused[node.NodeID]; err != nil {
			im.report.leave("the node %q: %v", node.NodeID, err)
			continue
		}
		if node.Alias != node.DisplayName {
			im.report.take("the node %q under the name %q, since %.80q is taken or not allowed", node.NodeID, node.Alias, node.DisplayName)
		}
		im.before.Nodes[node.NodeID] = true
		fitting = append(fitting, node)
	}
	return fitting
}

// certificate returns the legacy certificate, if it is to become ours.
func (im *importer) certificate() (*tls.Certificate, error) {
	certPath := im.path(cmp.Or(im.text("bridge.tls.certPath"), "bridge/tls/bridge-cert.pem"))
	keyPath := im.path(cmp.Or(im.text("bridge.tls.keyPath"), "bridge/tls/bridge-key.pem"))
	if !exists(certPath) && !exists(keyPath) && im.text("bridge.tls.certPath") == "" {
		return nil, nil
	}
	theirs, err := certs.Load(certPath, keyPath, "")
	if err != nil {
		return nil, err
	}
	var ours tls.Certificate
	if own := im.home.Certificate("bridge"); exists(own) {
		if ours, err = certs.Load(own, own, ""); err != nil {
			return nil, err
		}
	}
	pinned := slices.ContainsFunc(im.existing.Nodes, func(node *pairing.Node) bool { return node.TLSOnly || node.LastOrigin.TLS })
	switch pin := certs.Fingerprint(theirs); {
	case im.current.Bridge.TLS.CertPath != "":
		im.report.leave("the TLS certificate %s, since bridge.tls.certPath names one", pin)
	case ours.Leaf != nil && certs.Fingerprint(ours) == pin:
	case ours.Leaf != nil && (pinned || !certs.Generated(ours)):
		im.report.leave("the TLS certificate %s, since nodes have pinned the one here; to use it all the same, set bridge.tls.certPath to %s and keyPath to %s", pin, certPath, keyPath)
	default:
		im.report.take("the TLS certificate, with the fingerprint %s", pin)
		return &theirs, nil
	}
	return nil, nil
}
