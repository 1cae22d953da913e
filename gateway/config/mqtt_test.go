package config

import (
	"slices"
	"testing"
)

func TestPublishTakesTheSpellingOfAgents(t *testing.T) {
	got := MQTT{Publish: Rules{"porch:readings.*", "shed:door"}}.Published()
	if want := (Rules{"porch:readings.*", "shed:door", "porch:*"}); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
