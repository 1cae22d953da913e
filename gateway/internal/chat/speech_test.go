package chat

import "testing"

func TestSpeakable(t *testing.T) {
	for reply, want := range map[string]string{
		"# Lights\n\n**Two** are _on_: [see](http://x) `a_b`.":                 "Lights\nTwo are on: see a_b.",
		"- kitchen\n- hall\n\n---\n> done":                                     "kitchen\nhall\ndone",
		"<thinking>hm</thinking>Yes &amp; no\\!":                               "Yes & no!",
		"```sh\nls -l\n```":                                                    "ls -l",
		"| a | b |\n|---|---|\n| 1 | ~~2~~ |":                                  "a, b\n1, 2",
		"2 * 3 * 4 is\n24":                                                     "2 * 3 * 4 is 24",
		"2*3*4 is 24, and 5*3 = 15":                                            "2×3×4 is 24, and 5×3 = 15",
		"Press <Enter> if a<b and c>d, <b>now</b>":                             "Press <Enter> if a<b and c>d, now",
		"> 30 is hot":                                                          "> 30 is hot",
		"<thought>a</thought>[THINK]b[/THINK]◁think▷c◁/think▷Hi.":              "Hi.",
		"<|channel|>analysis<|message|>a<|end|><|channel|>final<|message|>Hi.": "Hi.",
		"Hi.<tool_call>{}</tool_call>":                                         "Hi.",
		"42.":                                                                  "42.",
		"-5 degrees":                                                           "−5 degrees",
		"--stdout":                                                             "stdout",
	} {
		if got := speakable(reply); got != want {
			t.Errorf("speakable(%q) = %q, want %q", reply, got, want)
		}
	}
}
