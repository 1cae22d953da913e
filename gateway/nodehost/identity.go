package nodehost

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"tailscale.com/atomicfile"

	"github.com/nodegate/nodegate/discovery"
	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/client"
	"github.com/nodegate/nodegate/gateway/config"
)

// identity is what the node keeps in node.json. It is a stored format.
type identity struct {
	NodeID      string `json:"nodeId"`
	DisplayName string `json:"displayName,omitempty"`
	client.Credentials
	Plaintext bool `json:"plaintext,omitzero"`
}

// loadIdentity returns the stored identity, or a new one.
func loadIdentity(path string) (identity, error) {
	var id identity
	err := config.ReadJSON5Into(path, &id)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		id.NodeID = fmt.Sprintf("%s-%s", hostName(), strings.ToLower(rand.Text()[:8]))
	case err != nil:
		return id, fmt.Errorf("%w; mend it, or remove it to pair anew", err)
	case id.NodeID == "":
		return id, fmt.Errorf("%s has no nodeId; mend it, or remove it to pair anew", path)
	}
	return id, nil
}

// readLegacy reads the identity of the Node.js host or of clawgo.
func readLegacy(path string) (identity, error) {
	var file struct {
		NodeID      string `json:"nodeId"`
		Token       string `json:"token"`
		DisplayName string `json:"displayName"`
		Gateway     struct {
			Host        string `json:"host"`
			Port        uint16 `json:"port"`
			Fingerprint string `json:"tlsFingerprint"`
		} `json:"gateway"`
	}
	err := config.ReadJSON5Into(path, &file)
	id := identity{NodeID: strings.TrimSpace(file.NodeID), DisplayName: file.DisplayName, Credentials: client.Credentials{Token: strings.TrimSpace(file.Token)}}
	if file.Gateway.Host != "" {
		id.Address = discovery.WithPort(file.Gateway.Host, cmp.Or(file.Gateway.Port, frames.DefaultPort))
	}
	if err == nil && file.Gateway.Fingerprint != "" {
		id.Fingerprint, err = client.ParseFingerprint(file.Gateway.Fingerprint)
	}
	if err == nil && id.NodeID == "" {
		err = fmt.Errorf("%s has no nodeId", path)
	}
	return id, err
}

func (id identity) save(path string) error {
	text, err := json.Marshal(id, jsontext.Multiline(true), jsontext.AllowInvalidUTF8(true))
	if err == nil {
		err = atomicfile.WriteFile(path, append(text, '\n'), 0o600)
	}
	if err != nil {
		return fmt.Errorf("cannot save the node's identity: %w", err)
	}
	return nil
}

func hostName() string {
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(host, ".")
	return cmp.Or(host, "node")
}

// apply lays the options over the identity. A token never goes along to
// another id or another certificate.
func (id identity) apply(options Options) (identity, error) {
	if options.Forget {
		id.Credentials, id.Plaintext = client.Credentials{}, false
	}
	if options.TakeOver != "" {
		former, err := readLegacy(options.TakeOver)
		switch {
		case err != nil:
			return id, err
		case id.Token == "":
			id = former
		case id.NodeID != former.NodeID:
			return id, fmt.Errorf("this folder is paired as %q already: add --forget to give that up", id.NodeID)
		}
	}
	if nodeID := strings.TrimSpace(options.NodeID); nodeID != "" && nodeID != id.NodeID {
		id.NodeID, id.Token = nodeID, ""
	}
	if options.Fingerprint != "" {
		pin, err := client.ParseFingerprint(options.Fingerprint)
		if err != nil {
			return id, err
		}
		if id.Fingerprint != "" && id.Fingerprint != pin {
			id.Credentials = client.Credentials{Address: id.Address}
		}
		if id.Fingerprint, id.Plaintext = pin, false; options.Plaintext {
			return id, errors.New("a fingerprint needs TLS, so it cannot go with plaintext")
		}
	}
	if options.Address != "" {
		id.Address = discovery.WithPort(options.Address, frames.DefaultPort)
	}
	if options.Plaintext && options.invited { // The URL, not the user, says so: it may be another gateway.
		id.Credentials = client.Credentials{Address: id.Address}
	}
	id.Plaintext = id.Plaintext || options.Plaintext
	id.DisplayName, id.Token = cmp.Or(options.DisplayName, id.DisplayName), cmp.Or(strings.TrimSpace(options.Token), id.Token)
	if id.Token != "" && id.Address == "" && id.Fingerprint == "" {
		return id, errors.New("with a token, give the gateway's address or --tls-fingerprint, so that no other gateway gets it")
	}
	return id, nil
}
