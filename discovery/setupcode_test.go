package discovery

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
)

func TestSetupCodes(t *testing.T) {
	pin, secret := strings.Repeat("a", 64), strings.Repeat("b", 32)
	var many []string
	for i := range 20 {
		many = append(many, fmt.Sprintf("192.168.%d.100:18790", 100+i))
	}
	for _, c := range []struct {
		addresses []string
		pin, want string
	}{
		{[]string{"10.0.0.1:18790"}, "", `"url":"ws://10.0.0.1:18790"`},
		{[]string{"Gate.Example:443"}, pin, `"url":"wss://gate.example"`},
		{[]string{"[FD00:0::1]:080"}, pin, `"url":"wss://[fd00::1]:80"`},
		{
			append(many, "100.64.0.7:18790"), pin,
			`"url":"wss://192.168.100.100:18790","urls":["wss://192.168.100.100:18790","wss://100.64.0.7:18790","wss://192.168.101.100:18790","wss://192.168.102.100:18790"]`,
		},
	} {
		want := "{" + c.want + `,"bootstrapToken":"` + secret + `"`
		if c.pin != "" {
			want += `,"tlsFingerprint":"` + pin + `"`
		}
		code := JoinURL{Addresses: c.addresses, Fingerprint: c.pin, Secret: secret}.SetupCode()
		if got, err := base64.RawURLEncoding.DecodeString(code); err != nil || string(got) != want+"}" {
			t.Errorf("the code is %s (%v), want %s}", got, err, want)
		}
	}
}
