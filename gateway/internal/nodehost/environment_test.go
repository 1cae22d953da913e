package nodehost

import (
	"testing"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestEnvPolicy(t *testing.T) {
	everything := Options{AllowRun: []string{"uname", "*"}}
	allow := func(patterns ...string) Options { return Options{AllowEnv: patterns} }
	for _, test := range []struct {
		options           Options
		goos, name, value string
		refusal           string
	}{
		{name: "LANG", value: "de_DE.UTF-8@euro"},
		{name: "LANGUAGE", value: "pt_BR:pt:en"},
		{name: "LC_ALL", value: ""},
		{name: "TERM", value: "screen.xterm-256color"},
		{name: "TZ", value: "America/Argentina/Buenos_Aires"},
		{name: "TZ", value: ":Etc/GMT+3"},
		{name: "TZ", value: "CET-1CEST,M3.5.0,M10.5.0/3"},
		{name: "TZ", value: "<+0330>-3:30"},

		{name: "MAKEFLAGS", value: "-s", refusal: `"MAKEFLAGS" is not allowed; the node's owner can add --allow-env MAKEFLAGS`},
		{name: "TERMINFO", value: "x", refusal: "not allowed"},
		{name: "TZDIR", value: "x", refusal: "not allowed"},
		{name: "lang", value: "C", refusal: "not allowed"},
		{name: "*", value: "x", refusal: "--allow-env PATTERN"},
		{options: Options{AllowRun: []string{"/*"}}, name: "PATH", refusal: "not allowed"},

		{name: "LC_ALL", value: "/tmp/locale", refusal: "not a path; the node's owner can add --allow-env LC_ALL"},
		{name: "LANGUAGE", value: "en:..", refusal: "not a path"},
		{name: "LANG", value: `a\b`, refusal: "not a path"},
		{name: "LANG", value: "C\n", refusal: "not a path"},
		{name: "LC_X", value: "() { :; }", refusal: "not a path"},
		{name: "TERM", value: "x/y", refusal: "not a path"},
		{name: "TZ", value: "/tmp/zone", refusal: "not a path"},
		{name: "TZ", value: ":/tmp/zone", refusal: "not a path"},
		{name: "TZ", value: "./zone", refusal: "not a path"},
		{name: "TZ", value: "Etc/../../../../tmp/zone", refusal: "not a path"},
		{name: "TZ", value: "C:/zone", refusal: "not a path"},

		{options: allow("TZ"), name: "TZ", value: "/tmp/zone"},
		{options: allow("A", "APP_*"), name: "APP_DIR", value: "/tmp"},
		{options: allow("APP_*"), name: "app_dir", refusal: "not allowed"},
		{options: everything, name: "LD_PRELOAD", value: "/x"},

		{options: allow("APP_*"), name: "APP_=x", refusal: "not a variable's name"},
		{options: everything, name: "", refusal: "not a variable's name"},
		{options: everything, name: "A\x00B", refusal: "not a variable's name"},
		{options: everything, name: "A", value: "x\x00B=y", refusal: "NUL"},

		{goos: "windows", name: "lang", value: "C"},
		{goos: "windows", name: "tz", value: `C:\zone`, refusal: "not a path"},
		{goos: "windows", name: "Path", refusal: "not allowed"},
		{goos: "windows", options: allow("App_*"), name: "aPP_dir"},
	} {
		t.Run(test.name+"="+test.value, func(t *testing.T) {
			policy, err := newEnvPolicy(test.options, test.goos)
			Check(t, err)
			err = policy.check(map[string]string{test.name: test.value})
			if test.refusal == "" {
				Check(t, err)
			} else {
				Fails(t, err, test.refusal)
			}
		})
	}
}
