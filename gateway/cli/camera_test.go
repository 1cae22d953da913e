package cli

import (
	"strings"
	"testing"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

func TestSnapFiresEachCameraOnce(t *testing.T) {
	for _, test := range []struct{ name, platform, list, flags, want string }{
		{name: "a script", platform: "linux", want: "front"},
		{name: "a script that is asked for both", platform: "linux", flags: "--facing both", want: "front back"},
		{name: "Android, which has no list", platform: "Android", want: "front back"},
		{name: "an iPhone", platform: "iOS 18.1.0", list: `{"devices":[{"position":"back"},{"position":"front"}]}`, want: "front back"},
		{name: "an iPhone with a bad list", platform: "iOS 18.1.0", list: `[]`, want: "front back"},
		{name: "a tablet with one camera", platform: "iPadOS 18", list: `{"devices":[{"position":"back"}]}`, want: "back"},
		{name: "a Mac", platform: "macos", list: `{"devices":[{"position":"unspecified"}]}`, want: "front"},
	} {
		t.Run(test.name, func(t *testing.T) {
			g := Start(t)
			declared := []string{"camera.snap"}
			if test.list != "" {
				declared = append(declared, "camera.list")
			}
			n := g.Dial()
			n.Send(Object{"type": "hello", "nodeId": "n", "token": g.Add("n", declared...), "platform": test.platform, "commands": declared})
			n.ExpectWelcome()
			n.Drain() // Android is told of the gateway's health.
			Eventually(t, "the platform is known", func() bool { return Do(g, api.Describe, api.NodeParams{Node: "n"}).Platform == test.platform })

			wait := begin(g, "nodes camera snap --out "+string(TempHome(t))+" "+test.flags)
			if test.list != "" {
				n.Answer(n.Expect("invoke"), test.list)
			}
			for facing := range strings.FieldsSeq(test.want) {
				invoke := n.Expect("invoke")
				Equal(t, "the camera", invoke.Inner("paramsJSON").Text("facing"), facing)
				n.Answer(invoke, JSON(Object{"base64": Base64(Photo(8, 8))}))
			}
			_, err := wait()
			Check(t, err)
			Equal(t, "further frames", len(n.Drain()), 0)
		})
	}
}
