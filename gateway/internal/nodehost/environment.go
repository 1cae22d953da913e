package nodehost

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
)

// The C library opens a locale, a terminal or a time zone whose name is a path,
// so these forms admit only names that it looks up in its own folders.
var (
	localeOrTerminalForm = regexp.MustCompile(`^(\w[\w.@+:-]*)?$`)
	timeZoneForm         = regexp.MustCompile(`^(:?[A-Za-z<][\w<>+,.:/-]*)?$`)
)

var (
	localeCategoryForm = regexp.MustCompile(`^LC_\w+$`)
	// plainNameForm is a name that is safe to suggest as a pattern, in a shell.
	plainNameForm = regexp.MustCompile(`^\w+$`)
)

// envPolicy says which variables a caller of system.run may set. It is an
// allowlist, because any program may have a variable that makes it run another.
type envPolicy struct {
	patterns   pattern.Globs // in upper case if ignoreCase
	ignoreCase bool
}

// newEnvPolicy returns the policy that the options ask for on that system.
func newEnvPolicy(options Options, goos string) (envPolicy, error) {
	policy := envPolicy{ignoreCase: goos == "windows"}
	for _, pattern := range options.AllowEnv {
		if pattern == "" || strings.Contains(pattern, "=") {
			return envPolicy{}, fmt.Errorf("--allow-env %q: give a variable's name or a pattern such as 'APP_*', with no value", pattern)
		}
		if strings.Contains(pattern, ",") {
			return envPolicy{}, fmt.Errorf("--allow-env %q: a comma separates nothing, so repeat the flag for each variable", pattern)
		}
		policy.patterns = append(policy.patterns, policy.canonical(pattern))
	}
	if slices.Contains(options.AllowRun, "*") { // Such a caller could run env(1).
		policy.patterns = pattern.Globs{"*"}
	}
	return policy, nil
}

func (p envPolicy) canonical(name string) string {
	if p.ignoreCase {
		return strings.ToUpper(name)
	}
	return name
}

// check refuses the first variable, by name, that the caller may not set. Its
// error never repeats a value, which may be a secret.
func (p envPolicy) check(env map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if err := p.checkVariable(name, env[name]); err != nil {
			return err
		}
	}
	return nil
}

func (p envPolicy) checkVariable(name, value string) error {
	if name == "" || strings.ContainsAny(name, "=\x00") {
		return frames.Errorf(frames.CodeInvalidRequest, "INVALID_REQUEST: %.80q in env is not a variable's name", name)
	}
	if strings.Contains(value, "\x00") {
		return frames.Errorf(frames.CodeInvalidRequest, "INVALID_REQUEST: the value of %.80q in env has a NUL byte", name)
	}
	if p.patterns.Matches(p.canonical(name)) {
		return nil
	}
	problem := "is not allowed"
	if form := defaultForm(p.canonical(name)); form != nil {
		if form.MatchString(value) && !strings.Contains(value, "..") && !strings.Contains(value, ":/") {
			return nil
		}
		problem = "may only be a plain name, not a path"
	}
	pattern := "PATTERN"
	if plainNameForm.MatchString(name) {
		pattern = name
	}
	return fmt.Errorf("SYSTEM_RUN_DENIED: the variable %.80q %s; the node's owner can add --allow-env %s beside --allow-run",
		name, problem, pattern)
}

// defaultForm returns the values that a variable may have without --allow-env,
// or nil if it may have none.
func defaultForm(name string) *regexp.Regexp {
	switch {
	case name == "LANG", name == "LANGUAGE", name == "TERM", localeCategoryForm.MatchString(name):
		return localeOrTerminalForm
	case name == "TZ":
		return timeZoneForm
	default:
		return nil
	}
}
