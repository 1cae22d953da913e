package brief

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/when"
)

const description = "Look up what the user's nodes have measured or reported, such as temperatures. " +
	"Without since, it gives the latest value of each reading, so call it with no arguments to learn what there is. " +
	"With since, it gives that period's readings, or if there are many their minimum, mean and maximum. " +
	`For last night, give since "yesterday 22:00" and until "today 06:00". Each answer tells the present local time.`

func schema() map[string]any {
	text := func(help string) map[string]any { return map[string]any{"type": "string", "description": help} }
	return map[string]any{"type": "object", "properties": map[string]any{
		"node":  text("a node's name or id, or @TAG for a group; by default all"),
		"name":  text("a reading's name; by default all"),
		"since": text(`the period's start: an age such as "12h" or "7d", a local time such as "yesterday 22:00" or "2026-03-01 18:30", or RFC 3339`),
		"until": text("the period's end, written like since; by default now"),
		"every": text(`the length of the intervals to sum up, such as "1h" or "1d"; by default one that fits`),
	}}
}

type arguments struct {
	Node  string `json:"node"`
	Name  string `json:"name"`
	Since string `json:"since"`
	Until string `json:"until"`
	Every string `json:"every"`
}

// question has a zero since if it asks for the latest readings.
type question struct {
	node, name   string
	since, until time.Time
	every        time.Duration
}

func readQuestion(text []byte, now time.Time) (q question, err error) {
	var in arguments
	if len(text) > 0 {
		if err := peerjson.Unmarshal(text, &in, json.RejectUnknownMembers(true)); err != nil {
			return q, fmt.Errorf("invalid arguments: %w", err)
		}
	}
	q.node, q.name = in.Node, in.Name
	if in.Since == "" && in.Until == "" && in.Every == "" {
		return q, nil
	}
	if q.since, q.until, err = when.Period(plainly(in.Since), plainly(cmp.Or(in.Until, "now")), now); err != nil {
		return q, err
	}
	if q.since.IsZero() {
		q.since = q.until.Add(-day)
	}
	if !q.since.Before(q.until) {
		return q, fmt.Errorf("since (%s) must be before until (%s)", q.since.Format(time.DateTime), q.until.Format(time.DateTime))
	}
	if in.Every != "" {
		if q.every, err = when.Duration(plainly(in.Every)); err != nil || q.every < time.Second {
			return q, errors.New(`every: give a duration such as "10m", "1h" or "1d"`)
		}
	}
	return q, nil
}

var spelledAge = regexp.MustCompile(`^(?:now ?)?-? ?(\d{1,4}) ?(s|sec|second|m|min|minute|h|hr|hour|d|day|w|week)s?(?: ago)?$`)

// plainly turns ages as models write them, such as "-12h" or "2 weeks ago", into those of the command line.
func plainly(text string) string {
	text = strings.TrimSpace(text)
	parts := spelledAge.FindStringSubmatch(strings.ToLower(text))
	switch {
	case parts == nil || strings.HasSuffix(text, "ms"):
		return text
	case parts[2][0] == 'w':
		weeks, _ := strconv.Atoi(parts[1]) // It has only digits.
		return fmt.Sprint(7*weeks, "d")
	default:
		return parts[1] + parts[2][:1]
	}
}
