package api

import (
	"encoding/base64"
	"strings"

	"github.com/go-json-experiment/json"
)

// Allow returns the patterns that narrow the Client's token, or nil. That is only what
// the token says of itself: the gateway checks and enforces it.
func (c *Client) Allow() []string {
	parts := strings.Split(c.token, ".")
	if len(parts) != 3 {
		return nil
	}
	var claims struct {
		Allow []string `json:"allow"`
	}
	text, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "="))
	if err != nil || json.Unmarshal(text, &claims) != nil {
		return nil
	}
	return claims.Allow
}
