package nodehost

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"tailscale.com/atomicfile"

	"github.com/nodegate/nodegate/discovery"
	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/client"
	"github.com/nodegate/nodegate/gateway/internal/textfile"
)

// identity is what the node keeps in node.json. It is a stored format.
type identity struct {
	NodeID      string `json:"nodeId"`
	DisplayName string `json:"displayName,omitempty"`
	client.Credentials
	Plaintext bool        `json:"plaintext,omitzero"`
	Used      usedOptions `json:"used,omitzero"`
	// UsedInvites has a word for each invite that it held when it got in. Unlike
	// Used, it outlasts the token, the id and the gateway.
	UsedInvites string `json:"usedInvitesSha256,omitempty"`
	// Birthplace is kept until the node first gets in.
	Birthplace birthplace `json:"birthplace,omitzero"`
}

// usedOptions are the options that have done their work. A service repeats them
// at each start, when they must not undo what the node has learnt since.
type usedOptions struct {
	JoinURL  string `json:"joinUrlSha256,omitempty"`
	Token    string `json:"tokenSha256,omitempty"`
	TakeOver string `json:"takeOver,omitempty"`
}

func digest(secret string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(secret))) }

// loadIdentity returns the stored identity, or a new one. The copy of a folder that
// has never paired gets a new one too, so that each copy is a node of its own.
func loadIdentity(path string) (identity, error) {
	var id identity
	err := readIdentityFile(path, &id)
	here := placeOf(filepath.Dir(path))
	if errors.Is(err, fs.ErrNotExist) || err == nil && id.Token == "" && id.Birthplace.isElsewhere(here) {
		id = identity{NodeID: fmt.Sprintf("%s-%s", hostName(), strings.ToLower(rand.Text()[:8])), Birthplace: here}
		return id, id.save(path)
	}
	if err == nil && id.NodeID == "" {
		err = fmt.Errorf("%s has no nodeId", path)
	}
	if err != nil {
		return id, fmt.Errorf("%w\nRestore the file from a backup, or remove it to pair as a new node", err)
	}
	return id, nil
}

// readIdentityFile reads a JSON5 file that is of no use without its contents, so
// the advice for empty settings, to write {} into them, does not apply.
func readIdentityFile(path string, into any) error {
	file, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	// A power cut can leave a file of zeros.
	if text, err := textfile.DecodeText(file); err == nil && strings.TrimSpace(strings.Trim(string(text), "\x00")) == "" {
		return fmt.Errorf("%s is empty, so the node's id and token are lost", path)
	}
	return textfile.ReadJSON5Into(path, into)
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
	err := readIdentityFile(path, &file)
	id := identity{NodeID: strings.TrimSpace(file.NodeID), DisplayName: file.DisplayName}
	id.Token = strings.TrimSpace(file.Token)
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

// apply lays the options over the identity, and returns the invite to present,
// if any. join is options.Address parsed, or nil if that is not a join URL. A
// token never goes along to another id or another certificate.
func (id *identity) apply(options Options, join *discovery.JoinURL) (invite string, err error) {
	id.Birthplace = birthplace{}
	// A join URL pairs a folder only once, so --forget beside a used one could never pair again.
	if options.Forget && !id.joinedWith(join) {
		id.forgetGateway()
		id.Address, id.Plaintext = "", false
	}
	nodeID := strings.TrimSpace(options.NodeID)
	if options.TakeOver != "" {
		if err := id.takeOver(options.TakeOver, nodeID); err != nil {
			return "", err
		}
	}
	if nodeID != "" && nodeID != id.NodeID {
		id.NodeID, id.Token = nodeID, ""
		id.Used = usedOptions{TakeOver: id.Used.TakeOver}
	}
	switch {
	case join == nil:
		if err := id.useGateway(options); err != nil {
			return "", err
		}
	case !id.joinedWith(join):
		id.useJoinURL(*join)
		if !id.hasUsedInvite(join.Secret) {
			invite = join.Secret
		}
	}
	if join != nil {
		id.noteInvite(join.Secret)
	}
	id.useToken(strings.TrimSpace(options.Token))
	id.DisplayName = cmp.Or(options.DisplayName, id.DisplayName)
	if id.Token != "" && id.Address == "" && id.Fingerprint == "" {
		return "", errors.New("with a token, give the gateway's address or --tls-fingerprint, so that no other gateway gets it")
	}
	return invite, nil
}

func (id *identity) hasUsedInvite(secret string) bool {
	return slices.Contains(strings.Fields(id.UsedInvites), digest(secret))
}

// noteInvite takes effect when the identity is saved, which is once it has got in.
func (id *identity) noteInvite(secret string) {
	const remembered = 32
	if !id.hasUsedInvite(secret) {
		used := append(strings.Fields(id.UsedInvites), digest(secret))
		id.UsedInvites = strings.Join(used[max(0, len(used)-remembered):], " ")
	}
}

// forgetGateway drops the token and the pin, and the record of where they came from.
func (id *identity) forgetGateway() {
	id.Credentials = client.Credentials{Address: id.Address}
	id.Used = usedOptions{TakeOver: id.Used.TakeOver}
}

// takeOver continues as the node of a file. nodeID is that of --node-id, if any.
func (id *identity) takeOver(path, nodeID string) error {
	former, err := readLegacy(path)
	paired := id.Token != ""
	switch {
	case paired && id.Used.TakeOver == path && errors.Is(err, fs.ErrNotExist):
		return nil // The former program has been removed since.
	case err != nil:
		return err
	case !paired:
		*id = former
	case id.NodeID != former.NodeID && id.NodeID != nodeID:
		return fmt.Errorf("this folder is paired as %q already: add --forget to give that up", id.NodeID)
	}
	id.Used.TakeOver = path
	return nil
}

// useGateway applies the address, the pin and the plaintext that the user gave.
func (id *identity) useGateway(options Options) error {
	if options.Fingerprint != "" {
		if options.Plaintext {
			return errors.New("a fingerprint needs TLS, so it cannot go with plaintext")
		}
		pin, err := client.ParseFingerprint(options.Fingerprint)
		if err != nil {
			return err
		}
		if id.Fingerprint != "" && id.Fingerprint != pin {
			id.forgetGateway()
		}
		id.Fingerprint, id.Plaintext = pin, false
	}
	id.Plaintext = id.Plaintext || options.Plaintext
	if options.Address == "" {
		return nil
	}
	address := discovery.WithPort(options.Address, frames.DefaultPort)
	if address != id.Address && id.Plaintext { // Nothing shows that it is the same gateway.
		id.Used = usedOptions{TakeOver: id.Used.TakeOver}
	}
	id.Address = address
	return nil
}

// joinedWith reports whether the node has got in with this very URL, and still
// connects as the URL says.
func (id *identity) joinedWith(join *discovery.JoinURL) bool {
	if join == nil || id.Token == "" || id.Used.JoinURL != digest(join.String()) {
		return false
	}
	return id.Fingerprint == join.Fingerprint && id.Plaintext == (join.Fingerprint == "")
}

// useJoinURL turns to the gateway of a URL that the node has not used.
func (id *identity) useJoinURL(join discovery.JoinURL) {
	if !id.isGatewayOf(join) {
		id.forgetGateway()
	}
	if !slices.Contains(join.Addresses, id.Address) {
		id.Address = join.Addresses[0]
	}
	id.Fingerprint, id.Plaintext = join.Fingerprint, join.Fingerprint == ""
	id.Used.JoinURL = digest(join.String())
}

// isGatewayOf reports whether the token may go to the gateway of a URL that the
// node has not used. Anyone may have written the URL.
func (id *identity) isGatewayOf(join discovery.JoinURL) bool {
	sameAddress := slices.Contains(join.Addresses, id.Address)
	switch {
	case join.Fingerprint == "":
		// The token already goes to that address in clear. But if another URL gave
		// it, this one may come from a new gateway at the old address.
		return sameAddress && id.Plaintext && id.Used.JoinURL == ""
	case id.Fingerprint == "":
		return sameAddress
	default:
		return id.Fingerprint == join.Fingerprint
	}
}

// useToken takes a token from the user, unless the node has used it before: the
// gateway may have replaced it since.
func (id *identity) useToken(token string) {
	if token == "" || id.Token != "" && id.Used.Token == digest(token) {
		return
	}
	id.Token, id.Used.Token = token, digest(token)
}
