package cli

import (
	"strings"
	"time"

	"github.com/nodegate/nodegate/gateway/internal/when"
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
	at, err := when.Moment(strings.TrimSpace(text), time.Now())
	if err != nil {
		return err
	}
	*m.value = max(at.UnixMilli(), 1) // Zero would mean that none was given.
	return nil
}
