package discovery

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

const (
	joinScheme = "nodegate://"
	noPin      = "plaintext"
)

// JoinURL is all that a node needs to pair without an approval:
//
//	nodegate://host:port[,host:port…]/PIN/SECRET
//
// Unless an address is IPv6, a shell takes it without quotes.
type JoinURL struct {
	Addresses   []string
	Fingerprint string // empty if the gateway has no TLS
	Secret      string
}

func (j JoinURL) String() string {
	return joinScheme + strings.Join(j.Addresses, ",") + "/" + cmp.Or(j.Fingerprint, noPin) + "/" + j.Secret
}

// IsJoinURL reports whether text is meant as a join URL rather than an address.
func IsJoinURL(text string) bool { return strings.Contains(text, "://") }

// These are compiled on first use, since they would slow every start of the program.
var (
	joinURLForm = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^` + joinScheme + `([^/]+)/([0-9a-f]{64}|` + noPin + `)/([0-9a-f]{32})$`)
	})
	hostForm = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^[\w.:%-]{1,253}$`)
	})
)

// ParseJoinURL parses a join URL. Its error never repeats the secret.
func ParseJoinURL(text string) (JoinURL, error) {
	parts := joinURLForm().FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return JoinURL{}, errors.New(`the join URL is incomplete or mistyped: copy the whole of what "nodegate nodes invite" printed`)
	}
	j := JoinURL{Addresses: strings.Split(parts[1], ","), Fingerprint: strings.TrimPrefix(parts[2], noPin), Secret: parts[3]}
	for _, address := range j.Addresses {
		host, port, _ := net.SplitHostPort(address) // Both are empty if it fails.
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || !hostForm().MatchString(host) {
			return JoinURL{}, fmt.Errorf("%.300q in the join URL is not host:port", address)
		}
	}
	return j, nil
}

// WithPort adds a port to an address that has none.
func WithPort(address string, port uint16) string {
	if _, _, err := net.SplitHostPort(address); err == nil {
		return address
	}
	return net.JoinHostPort(strings.Trim(address, "[]"), strconv.Itoa(int(port)))
}
