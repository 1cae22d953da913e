// Package when reads times and durations as people write them.
package when

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// Duration reads a bare number as milliseconds, and knows days.
func Duration(text string) (time.Duration, error) {
	if _, err := strconv.ParseUint(text, 10, 32); err == nil {
		text += "ms"
	}
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil {
		text = fmt.Sprint(24*days, "h")
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, errors.New("give milliseconds, or a duration such as 10s, 1m or 30d")
	}
	return d, nil
}

var timeOfDay = regexp.MustCompile(`^\d?\d:\d\d`)

// Moment reads a time, or how long before now that was. One without a zone is in that of now.
// A bare time of day is its latest occurrence, so in the morning 22:00 is last night.
func Moment(text string, now time.Time) (time.Time, error) {
	at, err := parse(text, now)
	if timeOfDay.MatchString(text) && at.After(now) {
		at = at.AddDate(0, 0, -1)
	}
	return at, err
}

// parse is Moment, except that a bare time of day is always today's.
func parse(text string, now time.Time) (time.Time, error) {
	// A bare number could be a year, an age or a timestamp.
	if ago, err := Duration(text); err == nil && strings.ContainsFunc(text, unicode.IsLetter) {
		return now.Add(-ago), nil
	}
	if text == "now" {
		return now, nil
	}
	today, yesterday := now.Format(time.DateOnly), now.AddDate(0, 0, -1).Format(time.DateOnly)
	text = strings.NewReplacer("today", today, "yesterday", yesterday).Replace(text)
	text = strings.Replace(text, " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		for _, whole := range []string{text, today + "T" + text} {
			if at, err := time.ParseInLocation(layout, whole, now.Location()); err == nil {
				return at, nil
			}
		}
	}
	return time.Time{}, errors.New("give a duration such as 2h or 7d, or a time such as 18:30, 2026-03-01 or '2026-03-01 18:30'")
}

// Period reads two Moments, of which an empty one gives the zero time. A bare time of day
// moves by a day where the period would otherwise end before it begins: 22:00 until 06:00
// is last night, and at noon 9:00 until 17:00 is today. An error begins with "since" or "until".
func Period(sinceText, untilText string, now time.Time) (since, until time.Time, err error) {
	if sinceText != "" {
		if since, err = Moment(sinceText, now); err != nil {
			return since, until, fmt.Errorf("since: %w", err)
		}
	}
	if untilText == "" {
		return since, until, nil
	}
	if until, err = Moment(untilText, now); err != nil {
		return since, until, fmt.Errorf("until: %w", err)
	}
	if timeOfDay.MatchString(untilText) && !until.After(since) {
		until, _ = parse(untilText, now) // Moment has read it.
	}
	if timeOfDay.MatchString(sinceText) && !until.After(since) {
		since = since.AddDate(0, 0, -1)
	}
	return since, until, nil
}

// LocalZone returns this machine's time zone for another to use: its name if that can
// be found, and else its present offset.
func LocalZone() string {
	name, isSet := os.LookupEnv("TZ")
	if !isSet {
		name, _ = os.Readlink("/etc/localtime")
	}
	if _, after, found := strings.Cut(name, "zoneinfo/"); found {
		name = after
	}
	name = strings.TrimPrefix(name, ":")
	if _, err := time.LoadLocation(name); err != nil || name == "" || name == "Local" {
		return time.Now().Format("-07:00")
	}
	return name
}
