package cli

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/nodegate/nodegate/gateway/control/api"
	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
	"github.com/nodegate/nodegate/pairing"
)

// begin runs a command line in this process, and returns the function that
// waits for its output.
func begin(g *Gateway, line string) func() (string, error) {
	var output bytes.Buffer
	var err error
	var running sync.WaitGroup
	root := newRoot()
	root.SetArgs(append([]string{"--home", string(g.Config.Home)}, strings.Fields(line)...))
	root.SetOut(&output)
	root.SetErr(&output)
	running.Go(func() { err = root.ExecuteContext(context.Background()) })
	return func() (string, error) {
		running.Wait()
		return output.String(), err
	}
}

func TestTypedCommands(t *testing.T) {
	dir := t.TempDir()
	photo, clip := Photo(40, 30), Video(100_000)
	swift := func(data []byte) string { return strings.ReplaceAll(Base64(data), "/", `\/`) }
	jpeg := `{"format":"jpg","base64":"` + swift(photo) + `","width":40,"height":30}`
	video := `{"format":"mp4","base64":"` + swift(clip) + `","durationMs":3000,"hasAudio":false,"fps":10,"screenIndex":0}`
	const rules = `{"hash":"h1","file":{"version":1,"agents":{"default":{"allowlist":[{"pattern":"/bin/ls"}]}}}}`
	inputs := string(TempHome(t))
	Check(t, os.WriteFile(inputs+"/good", []byte("\uFEFF{\"deleteSurface\":{}}\r\n\r\n{\"beginRendering\":{}}"), 0o600))
	Check(t, os.WriteFile(inputs+"/bad", []byte("{\"deleteSurface\":{}}\n{\"createSurface\":{}}"), 0o600))
	Check(t, os.WriteFile(inputs+"/rules", []byte("{version: 1}"), 0o600))

	type exchange struct{ sent, answer string } // An answer that begins with ! is a refusal's message.
	for _, c := range []struct {
		line        string
		exchanges   []exchange
		output, err string
		files       [][]byte
	}{
		{line: "camera list", exchanges: []exchange{{`camera.list {}`, `{"devices":[{"id":"c0","name":"Back Camera","position":"back"}]}`}}, output: "Back Camera\tback\tc0\n"},
		{line: "camera list --json", exchanges: []exchange{{"", `{"devices":[{"id":9007199254740993}]}`}}, output: `[{"id":9007199254740993}]`},
		{line: "invoke --command camera.list --params " + ExactValues, exchanges: []exchange{{ExactValues, ExactValues}}, output: `"payload":` + ExactValues},
		{line: "camera snap --max-width 800 --json", exchanges: []exchange{
			{`camera.list {}`, `{"devices":[{"position":"front"},{"position":"back"}]}`},
			{`camera.snap {"facing":"front","format":"jpg","maxWidth":800}`, jpeg}, {`camera.snap {"facing":"back","format":"jpg","maxWidth":800}`, jpeg}},
			output: `{"files":[{"facing":"front","height":30,"path":"` + dir, files: [][]byte{photo, photo}},
		{line: "camera snap --out " + dir + "/me.jpg", exchanges: []exchange{{"", jpeg}}, output: "MEDIA:" + dir + "/me.jpg\n", files: [][]byte{photo}},
		{line: "camera clip --duration 1m --no-audio", exchanges: []exchange{{`camera.clip {"durationMs":60000,"facing":"front","format":"mp4","includeAudio":false}`, video}},
			output: "MEDIA:" + dir + "/nodegate-camera-clip-front-", files: [][]byte{clip}},
		{line: "screen record --json", exchanges: []exchange{{`screen.record {"durationMs":10000,"format":"mp4","fps":10,"includeAudio":true,"screenIndex":0}`, video}},
			output: `{"file":{"durationMs":3000,"fps":10,"hasAudio":false,"path":`, files: [][]byte{clip}},
		{line: "canvas snapshot --json", exchanges: []exchange{{`canvas.snapshot {"format":"jpeg"}`, strings.Replace(jpeg, "jpg", "jpeg", 1)}}, output: `{"file":{"format":"jpg"`, files: [][]byte{photo}},
		{line: "location get --accuracy coarse", exchanges: []exchange{{`location.get {"desiredAccuracy":"coarse","timeoutMs":10000}`, `{"lat":48.2,"lon":0,"accuracyMeters":12.34}`}}, output: "48.2,0 ±12.3m\n"},
		{line: "sms send --to 555 --message hi", exchanges: []exchange{{`sms.send {"message":"hi","to":"555"}`, `{"ok":true,"to":"555"}`}}, output: "sms send ok"},
		{line: "notify --body hi", exchanges: []exchange{{`system.notify {"body":"hi","delivery":"system","title":""}`, ""}}, output: "notify ok"},
		{line: "canvas present --target https://x --x 0 --width 9", exchanges: []exchange{{`canvas.present {"placement":{"width":9,"x":0},"url":"https://x"}`, ""}}, output: "canvas present ok"},
		{line: "canvas navigate index.html", exchanges: []exchange{{`/__clawdbot__/canvas/index.html"}`, ""}}, output: "canvas navigate ok"},
		{line: "canvas hide", exchanges: []exchange{{`canvas.hide {}`, ""}}, output: "canvas hide ok"},
		{line: "canvas eval 1+1", exchanges: []exchange{{`canvas.eval {"javaScript":"1+1"}`, `{"result":"2"}`}}, output: "2\n"},
		{line: "canvas a2ui push --text hi", exchanges: []exchange{{`\"literalString\":\"hi\"`, `{"ok":true}`}}, output: "ok (v0.8, 2 messages)"},
		{line: "canvas a2ui push --jsonl " + inputs + "/good", exchanges: []exchange{{`pushJSONL {"jsonl":"{\"deleteSurface\":{}}\n\n{`, `{"ok":false,"error":"no root"}`}}, err: `refused: "no root"`},
		{line: "canvas a2ui reset", exchanges: []exchange{{`canvas.a2ui.reset {}`, `{"ok":true}`}}, output: "canvas a2ui reset ok"},
		{line: "which sh", exchanges: []exchange{{`system.which {"bins":["sh"]}`, `{"bins":{"sh":"/bin/sh"}}`}}, output: "/bin/sh\n"},
		{line: "which sh zz", exchanges: []exchange{{"", `{"bins":["sh"],"paths":{"sh":"/bin/sh"}}`}}, output: "/bin/sh\n", err: "not found on the node: zz"},
		{line: "run --env A=b=c --command-timeout 5s ls -l", exchanges: []exchange{{`system.run {"command":["ls","-l"],"env":{"A":"b=c"},"timeoutMs":5000}`,
			`{"exitCode":2,"timedOut":false,"success":false,"stdout":"out\n","stderr":"err\n","error":null}`}}, output: "out\nerr\n", err: "exit status 2"},
		{line: "run -- sleep", exchanges: []exchange{{"", `{"timedOut":true,"success":false,"stdout":"","stderr":""}`}}, err: "run timed out"},
		{line: "run -- ls", exchanges: []exchange{{"", "!SYSTEM_RUN_DISABLED: security=deny"}}, err: "nodes approvals allowlist add --enable --node n"},
		{line: "approvals get", exchanges: []exchange{{"system.execApprovals.get", rules}}, output: `"hash": "h1"`},
		{line: "approvals set --file " + inputs + "/rules", exchanges: []exchange{{"", rules}, {`.set {"baseHash":"h1","file":{"version":1}}`, rules}}},
		{line: "approvals allowlist add /bin/id --enable", exchanges: []exchange{{"", rules}, {`[{"pattern":"/bin/ls"},{"pattern":"/bin/id"}],"security":"allowlist"`, rules}}},
		{line: "approvals allowlist remove /bin/ls", exchanges: []exchange{{"", rules}, {`"allowlist":[]`, rules}}},

		{line: "camera clip", exchanges: []exchange{{"", "!NODE_BACKGROUND_UNAVAILABLE"}}, err: "the node refused"},
		{line: "camera clip", exchanges: []exchange{{"", jpeg}}, err: "image/jpeg, not an MP4 video"},
		{line: "camera clip", exchanges: []exchange{{"", strings.Replace(video, "mp4", "../../x", 1)}}, err: `the format "../../x"`},
		{line: "camera clip", exchanges: []exchange{{"", `{"base64":"` + Base64(clip)[:70_001] + `"}`}}, err: "broken or cut off"},
		{line: "camera snap --facing front", exchanges: []exchange{{"", `{"base64":"` + Base64(photo[:len(photo)-100]) + `"}`}}, err: "cut off"},
		{line: "camera snap --facing front", exchanges: []exchange{{"", ""}}, err: "has no image"},
		{line: "camera snap --facing rear", err: `one of ["front" "back"]`},
		{line: "camera snap --quality 90", err: "from 0 to 1"},
		{line: "camera clip --out /no/such/x.mp4", err: "no folder /no/such"},
		{line: "canvas present --target missing.html", err: `"missing.html": there is no such file`},
		{line: "sms send --to 555", err: "needs message"},
		{line: "canvas a2ui push --jsonl " + inputs + "/bad", err: "line 2: createSurface is A2UI v0.9"},
	} {
		t.Run(strings.ReplaceAll(c.line, "/", ""), func(t *testing.T) {
			g := Start(t)
			t.Setenv("TMPDIR", dir)
			n := g.Connect("n", strings.Fields(`camera.list camera.snap camera.clip screen.record location.get sms.send system.notify system.which system.run
				system.execApprovals.get system.execApprovals.set canvas.present canvas.navigate canvas.hide canvas.eval canvas.snapshot canvas.a2ui.pushJSONL canvas.a2ui.reset`)...)
			Do(g, api.Grant, api.GrantParams{Node: "n", Commands: []string{pairing.GuardCommand}})
			wait := begin(g, "nodes "+c.line)
			for _, e := range c.exchanges {
				invoke := n.Expect("invoke")
				Contains(t, invoke.Text("command")+" "+invoke.Text("paramsJSON"), e.sent)
				if message, refuses := strings.CutPrefix(e.answer, "!"); refuses {
					n.Send(Object{"type": "invoke-res", "id": invoke["id"], "ok": false, "error": Object{"code": "UNAVAILABLE", "message": message}})
				} else {
					n.Answer(invoke, e.answer)
				}
			}
			output, err := wait()
			Contains(t, output, c.output)
			if Contains(t, fmt.Sprint(err), c.err); c.err == "" {
				Check(t, err)
			}
			var files [][]byte
			paths, _ := filepath.Glob(dir + "/*")
			for _, path := range paths {
				file, _ := os.ReadFile(path)
				files = append(files, file)
				Check(t, os.Remove(path))
			}
			Equal(t, "the files are the node's", len(files) == len(c.files) && bytes.Equal(bytes.Join(files, nil), bytes.Join(c.files, nil)), true)
			Equal(t, "further frames", len(n.Drain()), 0)
		})
	}
}

func TestWaitHoldsACommandForAnOfflineNode(t *testing.T) {
	g := Start(t)
	token := g.Add("phone", "ring")
	wait := begin(g, "nodes invoke --node phone --command ring --wait=1h")
	n := g.Dial().Enter("phone", token)
	n.Answer(n.Expect("invoke"), `"rang"`)
	output, err := wait()
	Check(t, err)
	Contains(t, output, `"payload":"rang"`)
}
