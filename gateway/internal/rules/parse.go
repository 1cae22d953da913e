package rules

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/gateway/config"
	"github.com/nodegate/nodegate/gateway/internal/access/pattern"
	"github.com/nodegate/nodegate/gateway/internal/readings/report"
)

const (
	maxName       = 64
	defaultMaxAge = time.Minute
	// pendingCooldown is the least cooldown of a rule that strangers can trigger.
	pendingCooldown = time.Minute
)

// Rule is a rule that is well formed. It never changes.
type Rule struct {
	name string
	// text is equal for rules that are written alike. It holds their secrets.
	text string
	// markKey is equal for rules that have the same name and trigger, so that
	// editing a message neither repeats an alarm nor loses one.
	markKey string

	source source
	// onNode and onName are the halves of "on".
	onNode, onName string
	schedule       *schedule
	condition      *expression // nil without "if"
	edge           bool
	// hold is the rule's "for".
	hold, cooldown, maxAge time.Duration
	steps                  []step
}

// source is where a rule's triggers come from.
type source int

const (
	fromReading source = iota
	fromOnline
	fromOffline
	fromPending
	fromClock
)

// gatewayEvents are found by their exact names only, so no wildcard covers one.
var gatewayEvents = map[string]source{report.NodeOnline: fromOnline, report.NodeOffline: fromOffline, report.NodePending: fromPending}

// hasNode reports whether a paired node is behind each trigger.
func (s source) hasNode() bool { return s != fromPending && s != fromClock }

// Parse reads the setting "rules". An error names the first malformed rule and the
// cause, and never holds a webhook's path or headers.
func Parse(text config.JSON) ([]*Rule, error) {
	var written []jsontext.Value
	if text != "" && json.Unmarshal([]byte(text), &written) != nil {
		return nil, errors.New(`rules must be a list, as in rules: [{ name: "bell", on: "porch:doorbell", do: [{ run: ["./ring.sh"] }] }]`)
	}
	var rules []*Rule
	for i, one := range written {
		rule := &Rule{maxAge: defaultMaxAge}
		err := rule.parse(one)
		switch {
		case err != nil && rule.name == "":
			return nil, fmt.Errorf("rule number %d: %w", i+1, err)
		case err != nil:
			return nil, fmt.Errorf("rule %.80q: %w", rule.name, err)
		case slices.ContainsFunc(rules, func(other *Rule) bool { return other.name == rule.name }):
			return nil, fmt.Errorf("rule %q: an earlier rule has the same name, so rename one", rule.name)
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

func (r *Rule) parse(text jsontext.Value) error {
	var on, schedule, condition string
	var steps []jsontext.Value
	written, err := parseObject(text)
	if err != nil {
		return err
	}
	err = written.read(
		field{"name", &r.name, "a string"},
		field{"on", &on, "a string such as porch:doorbell"},
		field{"schedule", &schedule, `a string such as "0 7 * * *"`},
		field{"if", &condition, `a string such as "value > 30"`},
		field{"edge", &r.edge, "true or false, without quotes"},
		field{"for", (*duration)(&r.hold), aDuration},
		field{"cooldown", (*duration)(&r.cooldown), aDuration},
		field{"maxAge", (*duration)(&r.maxAge), aDuration},
		field{"do", &steps, "a list of steps, in [ ]"},
	)
	if err != nil {
		return err
	}
	if err := checkName(r.name); err != nil {
		return err
	}
	if err := r.parseTrigger(on, schedule); err != nil {
		return err
	}
	if written.has("if") {
		if r.condition, err = compileCondition(condition); err != nil {
			return fmt.Errorf("if: %w", err)
		}
	}
	if err := r.checkTiming(written); err != nil {
		return err
	}
	if err := r.parseSteps(steps); err != nil {
		return err
	}

	identity := sha256.Sum256(fmt.Appendf(nil, "%q %t %d", []string{r.name, on, schedule, condition}, r.edge, r.hold))
	r.markKey = fmt.Sprintf("%x", identity[:8])
	err = text.Format(jsontext.ReorderRawObjects(true))
	r.text = string(text)
	return err
}

func checkName(name string) error {
	switch {
	case name == "":
		return errors.New("it needs a name")
	case utf8.RuneCountInString(name) > maxName:
		return fmt.Errorf("a name may have %d characters", maxName)
	case strings.TrimSpace(name) != name || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }):
		return errors.New("a name cannot start or end with a space, nor have a control or invisible character")
	}
	return nil
}

func (r *Rule) parseTrigger(on, schedule string) (err error) {
	if (on == "") == (schedule == "") {
		return errors.New(`it needs either "on" or "schedule", and not both`)
	}
	if schedule != "" {
		r.source = fromClock
		if r.schedule, err = parseSchedule(schedule); err != nil {
			return fmt.Errorf("schedule %.80q: %w", schedule, err)
		}
		return nil
	}
	r.onNode, r.onName = splitTarget(on)
	r.onName = strings.TrimPrefix(r.onName, "readings.") // That is how a token's allow spells a reading.
	if r.onNode == "" || r.onNode == "@" || r.onNode == pattern.Self || r.onName == "" {
		return fmt.Errorf("on must have the form node:reading, such as porch:doorbell, @garden:temperature or *:node.offline, not %.80q", on)
	}
	source, fromGateway := gatewayEvents[r.onName]
	if !fromGateway {
		if err := report.CheckName(r.onName); err != nil {
			return fmt.Errorf("on: %w", err)
		}
		return nil
	}
	r.source = source
	if source == fromPending {
		if r.onNode != "*" {
			return errors.New("on: a stranger can claim to be any node, so write *:node.pending")
		}
		r.cooldown = max(r.cooldown, pendingCooldown)
	}
	return nil
}

// splitTarget cuts node:name at the last colon, since an id may be a MAC address.
func splitTarget(text string) (node, name string) {
	i := strings.LastIndexByte(text, ':')
	return strings.TrimSpace(text[:max(i, 0)]), strings.TrimSpace(text[i+1:])
}

// checkTiming refuses keys that would silently do nothing.
func (r *Rule) checkTiming(written object) error {
	judgesReadings := r.source == fromReading && r.condition != nil
	switch {
	case r.edge && !judgesReadings:
		return errors.New(`edge needs a reading in "on", and an "if" that can turn true`)
	case r.hold > 0 && !judgesReadings && r.source != fromOffline:
		return errors.New(`for needs node.offline in "on", or a reading and an "if" that can stay true`)
	case written.has("maxAge") && r.source != fromReading:
		return errors.New(`maxAge needs a reading in "on"`)
	case r.maxAge == 0:
		return errors.New("maxAge must be more than 0, since every reading takes some time to arrive")
	}
	return nil
}

// stepKinds has the parser of each kind of step, by the key that names the kind.
var stepKinds = map[string]func(object, source) (step, error){
	"invoke": parseInvoke, "webhook": parseWebhook, "run": parseProgram, "agent": parseAgent,
}

func (r *Rule) parseSteps(texts []jsontext.Value) error {
	if len(texts) == 0 {
		return errors.New(`it needs at least one step in "do"`)
	}
	for i, text := range texts {
		next, err := parseStep(text, r.source)
		if err != nil {
			return fmt.Errorf("step %d: %w", i+1, err)
		}
		r.steps = append(r.steps, next)
	}
	return nil
}

func parseStep(text jsontext.Value, from source) (step, error) {
	written, err := parseObject(text)
	if err != nil {
		return nil, err
	}
	kinds := slices.DeleteFunc(written.keys(), func(key string) bool { return stepKinds[key] == nil })
	if len(kinds) != 1 {
		return nil, fmt.Errorf("a step has exactly one of the keys invoke, webhook, run and agent, and this has %.40q", written.keys())
	}
	return stepKinds[kinds[0]](written, from)
}
