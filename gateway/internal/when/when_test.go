package when_test

import (
	"testing"
	"time"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/when"
)

func TestMoments(t *testing.T) {
	now := time.Date(2026, 3, 8, 12, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"2h": "03-08 09:00:00", "7d": "03-01 11:00:00", "1h30m": "03-08 09:30:00", "9:15": "03-08 08:15:00",
		"2026-03-01": "02-28 23:00:00", "2026-03-01 18:30": "03-01 17:30:00", "2026-03-01 18:30:05": "03-01 17:30:05",
		"2026-03-01T18:30:05Z": "03-01 18:30:05", "2026-03-01T18:30:05.5-02:00": "03-01 20:30:05",
		"yesterday 22:00": "03-07 21:00:00", "today": "03-07 23:00:00", "now": "03-08 11:00:00",
		"22:00": "03-07 21:00:00", "12:00": "03-08 11:00:00", "12:00:01": "03-07 11:00:01", "today 22:00": "03-08 21:00:00",
		"": "", "2026": "", "-2h": "", "01/03/2026": "", "2026-02-30": "", "soon": "",
	} {
		got := ""
		if at, err := when.Moment(text, now); err == nil {
			got = at.UTC().Format("01-02 15:04:05")
		}
		Equal(t, text, got, want)
	}
}

func TestATimeOfDayBeginsTheLatestSuchPeriod(t *testing.T) {
	now := time.Date(2026, 3, 8, 15, 0, 0, 0, time.UTC)
	for _, row := range [][3]string{
		{"22:00", "06:00", "07 22:00 to 08 06:00"}, {"14:00", "6:00", "07 14:00 to 08 06:00"}, {"22:00", "23:00", "07 22:00 to 07 23:00"},
		{"9:00", "17:00", "08 09:00 to 08 17:00"}, {"22:00", "now", "07 22:00 to 08 15:00"}, {"22:00", "", "07 22:00 to 01 00:00"},
		{"today 22:00", "06:00", "08 22:00 to 08 06:00"}, {"", "22:00", "01 00:00 to 07 22:00"}, {"3d", "22:00", "05 15:00 to 07 22:00"},
		{"2h", "17:00", "08 13:00 to 08 17:00"}, {"22:00", "16:00", "07 22:00 to 08 16:00"}, {"9:00", "9:00", "07 09:00 to 08 09:00"},
	} {
		since, until, err := when.Period(row[0], row[1], now)
		Check(t, err)
		Equal(t, row[0]+" until "+row[1], since.Format("02 15:04 to ")+until.Format("02 15:04"), row[2])
	}
}
