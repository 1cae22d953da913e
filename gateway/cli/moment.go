package cli

import (
	"errors"
	"strings"
	"time"
	"unicode"
)

// moment is a flag that takes a time, or how long ago that was. It holds
// milliseconds since 1970.
type moment struct{ value *int64 }

func (moment) Type() string { return "time" }

func (m moment) String() string {
	if *m.value == 0 {
		return ""
	}
	return time.UnixMilli(*m.value).Format(time.RFC3339)
}

func (m moment) Set(text string) error {
	at, err := parseMoment(strings.TrimSpace(text), time.Now())
	if err != nil {
		return err
	}
	*m.value = max(at.UnixMilli(), 1) // Zero would mean that none was given.
	return nil
}

// parseMoment takes a time without a zone to be in that of now.
func parseMoment(text string, now time.Time) (time.Time, error) {
	// A bare number could be a year, an age or a timestamp.
	var ago int64
	if strings.ContainsFunc(text, unicode.IsLetter) && (millis{&ago}).Set(text) == nil {
		return now.Add(-time.Duration(ago) * time.Millisecond), nil
	}
	text = strings.Replace(text, " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		for _, whole := range []string{text, now.Format(time.DateOnly) + "T" + text} {
			if at, err := time.ParseInLocation(layout, whole, now.Location()); err == nil {
				return at, nil
			}
		}
	}
	return time.Time{}, errors.New("give a duration such as 2h or 7d, or a time such as 18:30, 2026-03-01 or '2026-03-01 18:30'")
}
