package chat

import "testing"

func TestSpeakable(t *testing.T) {
	for reply, want := range map[string]string{
		"# Lights\n\n**Two** are _on_: [see](http://x) `a_b`.": "Lights\nTwo are on: see a_b.",
		"- kitchen\n- hall\n\n---\n> done":                     "kitchen\nhall\ndone",
		"<thinking>hm</thinking>Yes &amp; no\\!":               "Yes & no!",
		"```sh\nls -l\n```":                                    "ls -l",
		"| a | b |\n|---|---|\n| 1 | ~~2~~ |":                  "a, b\n1, 2",
		"2 * 3 * 4 is\n24":                                     "2 * 3 * 4 is 24",
		"42.":                                                  "42.",
		"-5 degrees":                                           "−5 degrees",
		"--stdout":                                             "stdout",
	} {
		if got := speakable(reply); got != want {
			t.Errorf("speakable(%q) = %q, want %q", reply, got, want)
		}
	}
}
