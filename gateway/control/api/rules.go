package api

import "github.com/go-json-experiment/json/jsontext"

// The operations on rules.
const (
	ListRules Operation[None, Rules]                = "rules.list"
	RunRule   Operation[RunRuleParams, RuleOutcome] = "rules.run"
)

// Rules are those in effect, in the order of the settings.
type Rules struct {
	Rules []Rule `json:"rules"`
}

// Rule is a rule with what has become of it since the gateway started, or since it was
// last changed.
type Rule struct {
	Name string `json:"name"`
	// It has either On or Schedule.
	On         string `json:"on,omitempty"`
	Schedule   string `json:"schedule,omitempty"`
	NextAtMs   int64  `json:"nextAtMs,omitzero"`
	If         string `json:"if,omitempty"`
	Edge       bool   `json:"edge,omitzero"`
	ForMs      int64  `json:"forMs,omitzero"`
	CooldownMs int64  `json:"cooldownMs,omitzero"`
	MaxAgeMs   int64  `json:"maxAgeMs,omitzero"`
	// Steps name no params, arguments, prompt, path or header.
	Steps []string `json:"steps"`
	// Warnings say why it would not fire, or would fail, as things are.
	Warnings []string   `json:"warnings"`
	Counts   RuleCounts `json:"counts"`
	// Running is how many firings are under way.
	Running int          `json:"running"`
	Last    *RuleOutcome `json:"last,omitempty"`
	// ConditionError is about the last value on which If failed.
	ConditionError *RuleOutcome `json:"conditionError,omitempty"`
}

// RuleCounts say what has become of a rule's triggers.
type RuleCounts struct {
	// Fired counts the firings that have ended, those that Failed included.
	Fired  int64 `json:"fired"`
	Failed int64 `json:"failed"`
	// The others fired nothing: they were older than maxAge, came during the cooldown,
	// gave way to a newer one while they waited, or had a value on which If failed.
	Stale           int64 `json:"stale"`
	InCooldown      int64 `json:"inCooldown"`
	Superseded      int64 `json:"superseded"`
	ConditionErrors int64 `json:"conditionErrors"`
}

// RuleStatus is how a firing ended.
type RuleStatus string

// The statuses. RuleSkipped is that of a trial whose condition is false.
const (
	RuleOK      RuleStatus = "ok"
	RuleFailed  RuleStatus = "failed"
	RuleSkipped RuleStatus = "skipped"
)

// RuleOutcome is the end of one firing.
type RuleOutcome struct {
	AtMs       int64      `json:"atMs"`
	DurationMs int64      `json:"durationMs"`
	Status     RuleStatus `json:"status"`
	// Node, NodeID and Name are those of the trigger.
	Node   string `json:"node,omitempty"`
	NodeID string `json:"nodeId,omitempty"`
	Name   string `json:"name"`
	Error  string `json:"error,omitempty"`
	// Detail is what a node or a program said of the failure. It needs the scope admin.
	Detail string `json:"detail,omitempty"`
}

// RunRuleParams ask for a trial of a rule.
type RunRuleParams struct {
	Name string `json:"name"`
	// Node is needed if the rule covers several.
	Node string `json:"node,omitempty"`
	// Without a Value, the condition is not asked.
	Value jsontext.Value `json:"value,omitzero"`
}
