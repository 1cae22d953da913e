package gateway_test

import (
	"bytes"
	"encoding/base64"
	"image/png"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	qr "github.com/piglig/go-qr"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestAPhoneJoinsByScanningASetupCode(t *testing.T) {
	g := Start(t)
	invitation := Do(g, api.Invite, api.InviteParams{OpenClaw: true, QRFormat: "png", Address: g.Address})
	file, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(invitation.QRCode, "data:image/png;base64,"))
	Check(t, err)
	picture, err := png.Decode(bytes.NewReader(file))
	Check(t, err)
	scanned, err := qr.Decode(picture)
	Check(t, err)
	Equal(t, "the scanned code", scanned, invitation.SetupCode)

	text, err := base64.RawURLEncoding.DecodeString(scanned)
	Check(t, err)
	var code Object
	Check(t, json.Unmarshal(text, &code))
	Equal(t, "the code", []any{code["url"], code["tlsFingerprint"], code["expiresAtMs"]},
		[]any{"wss://" + g.Address, Do(g, api.GetStatus, api.None{}).Fingerprint, nil})
	phone := NewDevice("phone")
	phone.TLS = true
	_, welcome := phone.Enter(t, g.Address, "node", Object{"bootstrapToken": code["bootstrapToken"]})
	Equal(t, "the answer", welcome.Text("payload.type"), "hello-ok")

	Contains(t, Do(g, api.Invite, api.InviteParams{OpenClaw: true, QRFormat: "svg"}).QRCode, "data:image/svg+xml;base64,")
}

func TestARefusedSetupCodeLeavesNoInvite(t *testing.T) {
	on, off := Start(t), Start(t, func(c *config.Config) { c.OpenClaw.Enabled = false })
	for _, c := range []struct {
		g      *Gateway
		params api.InviteParams
		want   string
	}{
		{off, api.InviteParams{OpenClaw: true}, "openclaw.enabled is false"},
		{on, api.InviteParams{OpenClaw: true, QRFormat: "gif"}, `"svg" or "png"`},
		{on, api.InviteParams{QRFormat: "png"}, "only a setup code"},
		{on, api.InviteParams{OpenClaw: true, QRFormat: "png", Address: strings.Repeat("a", 4000)}, "not host:port"},
		{on, api.InviteParams{Address: "http://my host:99999/"}, `the address "http://my host:99999/" is not host:port`},
	} {
		_, err := Try(c.g, api.Invite, c.params)
		Fails(t, err, c.want)
		Equal(t, "the invites", len(Do(c.g, api.ListInvites, api.None{}).Invites), 0)
	}
}
