//go:build netns && soak

package cli

import "testing"

func TestSoakKillsOfReadings(t *testing.T) { readingsSurviveKills(t, 200) }
