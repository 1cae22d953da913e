package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/gateway/internal/readings/report"
)

func TestReadingsAreShownAndErased(t *testing.T) {
	g := Start(t)
	run := func(line string) string {
		output, err := begin(g, line)()
		return fmt.Sprint(output, err)
	}
	Contains(t, run("readings --json"), "[]\n", "nodegate emit")
	g.Connect("porch").Call(report.Method, Object{"readings": []Object{
		{"name": "temperature", "value": Object{"celsius": -3}, "ageMs": 3 * 86400_000},
		{"name": "temperature", "value": Object{"celsius": -1.5}},
		{"name": "=note", "value": Object{"@a": " =1+1;-x\u009b\x1b"}},
	}})
	for line, want := range map[string]string{
		"readings":                                      "\t{\"celsius\":-1.5}\n",
		"readings --json":                               `"name":"temperature","atMs":`,
		"readings --name =note":                         `\u009b\u001b`,
		"readings --csv":                                `,porch,'=note,'@a,' =1+1;'-x\u009b\u001b`,
		"readings --node porch --until 1d --csv":        ",porch,temperature,celsius,-3\n",
		"readings --node porch --every 1h":              "\tporch\ttemperature\tcelsius\t1\t-3\t-3\t-3\n",
		"readings --node porch --every 1h --csv":        ",porch,'=note,,1,,,\n",
		"readings --node porch --name temprature":       `The nearest names are ["temperature"`,
		"readings --node porch --until 9d":              "no readings in that time",
		"readings --since 1h":                           "needs --node",
		"readings --node porch --every 5":               "at least a second",
		"readings erase --node porch":                   "either --name",
		"readings erase --node porch --name temp --yes": "The nearest names",
	} {
		Contains(t, run(line), want)
	}
	Contains(t, run("readings erase --node porch --name temperature --before 1d"), `Erased readings of "porch": 1.`)
	Equal(t, "the rest", strings.Count(run("readings --node porch --since 9d"), "porch"), 2)
}

func TestReadingsExplainThemselves(t *testing.T) {
	g := Start(t)
	run := func(line string) string {
		output, err := begin(g, line)()
		return fmt.Sprint(output, err)
	}
	var sent []Object
	for _, value := range []any{1, "21,5", 3} {
		sent = append(sent, Object{"name": "temperature", "value": value})
	}
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		sent = append(sent, Object{"name": name})
	}
	g.Connect("porch").Call(report.Method, Object{"readings": sent})
	Contains(t, run("readings --name temp"), `The nearest names are ["temperature"`)
	Contains(t, run("readings --node porch --every 1h --csv"), ",temperature,,2,1,2,3\n")
	Contains(t, run("readings --node porch --since soon"), "--since: give a duration")
	Lacks(t, run("readings --node porch --since 22:00 --until 06:00"), "before its start")
	Do(g, api.Revoke, api.NodeParams{Node: "porch"})
	Contains(t, run("readings"), "--revoked")
}

func TestASparklineStaysNarrow(t *testing.T) {
	var lines sparklines
	for i := range 48 << 6 {
		lines.add(api.Reading{Node: "porch", Name: "level", Value: fmt.Append(nil, i)})
	}
	Equal(t, "the row", fmt.Sprint(lines.rows()), "[[porch level ▁▁▁▁▂▂▂▂▂▂▂▃▃▃▃▃▃▄▄▄▄▄▄▄▅▅▅▅▅▅▅▆▆▆▆▆▆▇▇▇▇▇▇▇████ 0 to 3071]]")
}
