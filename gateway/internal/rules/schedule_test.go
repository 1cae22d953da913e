package rules_test

import (
	"testing"
	"time"
	_ "time/tzdata"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestSchedulesAcrossChangesOfClocks(t *testing.T) {
	for _, c := range []struct {
		zone, schedule, after string
		want                  []string
	}{
		{"Europe/Berlin", "30 2 * * *", "2027-03-27 12:00", []string{"03-28 03:00 +02", "03-29 02:30 +02"}},
		{"Europe/Berlin", "0,30 2,3 * * *", "2027-03-27 12:00", []string{"03-28 03:00 +02", "03-28 03:30 +02"}},
		{"Europe/Berlin", "30 2 * * *", "2027-10-30 12:00", []string{"10-31 02:30 +02", "11-01 02:30 +01"}},
		{"Europe/Berlin", "0 2,3 * * *", "2027-10-30 12:00", []string{"10-31 02:00 +02", "10-31 03:00 +01"}},
		{"Europe/Berlin", "@hourly", "2027-10-31 01:30", []string{"10-31 02:00 +02", "10-31 02:00 +01", "10-31 03:00 +01"}},
		{"Europe/Berlin", "0 7 1 7 *", "2060-12-30 12:00", []string{"07-01 07:00 +02"}},
		{"America/Santiago", "@daily", "2027-09-04 12:00", []string{"09-05 01:00 -03", "09-06 00:00 -03"}},
		{"UTC", "0 7 * * 6-7", "2027-01-01 12:00", []string{"01-02 07:00 +00", "01-03 07:00 +00", "01-09 07:00 +00"}},
		{"UTC", "@every 90m", "2027-01-01 00:00", []string{"01-01 01:30 +00", "01-01 03:00 +00"}},
	} {
		zone, err := time.LoadLocation(c.zone)
		Check(t, err)
		at, err := time.ParseInLocation("2006-01-02 15:04", c.after, zone)
		Check(t, err)
		rule := mustParse(t, `[{name: "s", schedule: "`+c.schedule+`", do: [{run: "true"}]}]`)[0]
		var got []string
		for range c.want {
			at = rule.Next(at)
			got = append(got, at.Format("01-02 15:04 -07"))
		}
		Equal(t, c.schedule+" after "+c.after, got, c.want)
	}
}

func TestAScheduleNeitherCatchesUpNorRepeats(t *testing.T) {
	inBubble(t, `[{name: "often", schedule: "*/5 * * * *", do: [{invoke: "horn:sound"}]}]`, func(r *rig) {
		time.Sleep(10*time.Minute + time.Second)
		r.expect("in ten minutes", "{}", "{}")
		r.killAndStart(0)
		r.killAndStart(time.Hour)
		time.Sleep(time.Minute)
		r.expect("after restarts")

		now := time.Now()
		for _, c := range []struct {
			what  string
			shift time.Duration
			want  []string
		}{
			{"after a sleep", time.Hour + 2*time.Minute, nil},
			{"at its time", time.Hour + 4*time.Minute, []string{"{}"}},
			{"with the clock set back", time.Hour, nil},
			{"at that time again", time.Hour + 4*time.Minute, nil},
			{"with the clock corrected by a day", -24 * time.Hour, nil},
			{"at its time on that day", -24*time.Hour + 4*time.Minute, []string{"{}"}},
		} {
			r.Tick(now.Add(c.shift))
			r.expect(c.what, c.want...)
		}
	})
}
