package bench

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/coder/websocket"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/gateway/internal/state/store"
)

// features times the same work through each interface, at two sizes a factor of ten apart.
func (b *bench) features(ctx context.Context) error {
	if findBroker() == "" {
		skip(mosquitto, "Debian has it in mosquitto, and the suite features needs it")
		return nil
	}
	table := &featureTable{figures: map[[2]string][]string{}}
	defer table.print(os.Stdout)
	for _, scene := range []func(*stage, context.Context, int) error{(*stage).manyNodes, (*stage).oneNode, (*stage).nodeHost} {
		for _, scale := range []int{1, 10} {
			s := &stage{gatewayHome: &gatewayHome{bench: b}, table: table}
			ctx, cancel := context.WithCancel(ctx)
			err := errors.Join(scene(s, ctx, scale), s.err)
			cancel()
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// manyNodes has nodes with a name, a tag and five readings each, and a rule for every tenth.
func (s *stage) manyNodes(ctx context.Context, scale int) (err error) {
	base := max(s.bench.nodes/10, 10)
	count := base * scale
	if s.gatewayHome, err = s.bench.newHome(ctx, count); err != nil {
		return err
	}
	if err := s.nameAndTag(); err != nil {
		return err
	}
	if s.gateway, err = s.start(ctx); err != nil {
		return err
	}
	defer s.gateway.stop()
	nodes, _, err := storm(ctx, s.peer(), s.gateway.address, count, stormWidth)
	if err != nil {
		return err
	}
	defer closeAll(nodes)
	for _, n := range nodes {
		for i := range 4 {
			fmt.Fprintf(n, `{"type":"event","event":"probe-%d","payload":{"celsius":21.5}}`+"\n", i+1)
		}
		fmt.Fprintln(n, `{"type":"event","event":"door","payload":0}`)
		go n.answerInvokes() //nolint:errcheck // It ends with its connection.
	}
	time.Sleep(3 * time.Second) // Until the readings and the connections are stored.
	var rules, allow []string
	for i := range count / 10 {
		rules = append(rules, fmt.Sprintf(`{name: "rule-%d", on: "pi-%[1]d:door", if: "value > 1", do: [{invoke: "@all:device.info"}]}`, i))
	}
	for i := range 10 * scale {
		allow = append(allow, fmt.Sprintf(`"pi-%d:device.*"`, i))
	}
	if err := s.open(ctx); err != nil {
		return err
	}
	bus, err := s.startBroker(ctx, "rules: ["+strings.Join(rules, ",")+"]")
	if err != nil {
		return err
	}
	const each, one = `{"nodes":["@all"],"command":"device.info"}`, `{"node":"pi-7","command":"device.info"}`
	s.run(ctx,
		errand{label: fmt.Sprintf("Invoke on a tag of %d nodes", base), cli: "nodes invoke --node @all --command device.info",
			op: "nodes.each", params: each, mark: smallResult, count: count,
			tool: "invoke_many", argument: each, toolMark: fmt.Sprintf("%d of %[1]d ", count)},
		errand{label: "The same, narrowed by 10 patterns", op: "nodes.each", params: `{"allow":[` + strings.Join(allow, ",") + "]," + each[1:],
			mark: smallResult, count: len(allow)},
		errand{label: "Invoke on one of them", cli: "nodes invoke --node pi-7 --command device.info", op: "nodes.invoke", params: one,
			tool: "invoke", argument: one, mark: smallResult, count: 1, toolMark: "true"},
		errand{label: "Their latest readings, five each", cli: "readings", op: "readings.latest", params: `{"node":"@all"}`,
			tool: "get_readings", argument: "{}", mark: "probe-4", count: count, toolMark: `\"Pi 0\", name \"door\"`},
		errand{label: "Their history", cli: "readings --node @all --since 1h --csv", op: "readings.history", params: `{"node":"@all"}`,
			mark: "probe-4", count: count},
		errand{label: fmt.Sprintf("List %d rules that invoke on that tag", base/10), cli: "rules", op: "rules.list", params: "{}",
			mark: "rule-", count: len(rules)},
		errand{label: "`reload` with those", cli: "reload --json", op: "reload", params: "{}", mark: "needRestart", count: 1},
		errand{label: "`status` with those", cli: "status --json", op: "status", params: "{}", mark: "in effect", count: 1},
		errand{label: "`doctor` with those", cli: "doctor", mark: fmt.Sprint(len(rules), " in effect"), count: 1},
	)
	s.measure("Invoke on one of them", "MQTT", smallResult, 1, bus.exchange(ctx, "nodegate/Pi 7/invoke/device.info", "{}", 1))
	s.measure("The console's first state of all that", "HTTP", "probe-4", count, func() ([]byte, error) { return s.firstState(ctx) })
	// Each node's door is published again along with its announcement.
	s.measure("Announce the nodes to Home Assistant", "MQTT", `"origin"`, count, bus.exchange(ctx, "homeassistant/status", "online", 2*count))
	s.measure("A reading from each, for which no rule fires", "MQTT", "0", count, func() ([]byte, error) {
		for _, n := range nodes {
			fmt.Fprintln(n, `{"type":"event","event":"door","payload":0}`)
		}
		return bus.await(count)
	})
	return nil
}

// firstState reads state.watch until that has sent all there is.
func (s *stage) firstState(ctx context.Context) (all []byte, _ error) {
	response, err := s.send(ctx, "state.watch", "{}")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var line []byte
	for lines := bufio.NewReader(response.Body); err == nil && !bytes.Contains(line, []byte(`"whole":true`)); all = append(all, line...) {
		line, err = lines.ReadBytes('\n')
	}
	return all, err
}

func (s *stage) nameAndTag() error {
	db, err := store.Open(s.home.Database())
	if err != nil {
		return err
	}
	stored, err := db.LoadPairing()
	for _, node := range stored.Nodes {
		var index int
		_, _ = fmt.Sscanf(node.NodeID, "bench-%d", &index) // It is from nodeID.
		node.Alias, node.Tags = fmt.Sprint("Pi ", index), []string{"all"}
	}
	return errors.Join(err, db.SavePairing(stored), db.Close())
}

// oneNode has a node on each transport, of which the Bridge's has a history.
func (s *stage) oneNode(ctx context.Context, scale int) (err error) {
	const days = 30
	if s.gatewayHome, err = s.bench.homeWithHistory(ctx, days*scale); err != nil {
		return err
	}
	keyed := make([]keyedNode, 1)
	if err := s.pairKeyed(ctx, keyed); err != nil {
		return err
	}
	if s.gateway, err = s.start(ctx); err != nil {
		return err
	}
	defer s.gateway.stop()
	n, err := connect(ctx, s.peer(), s.gateway.address, 0)
	defer n.close()
	defer closeKeyed(keyed)
	if err := errors.Join(err, connectKeyed(ctx, keyed, "ws://"+s.gateway.address, "deviceToken"), s.open(ctx)); err != nil {
		return err
	}
	bus, err := s.startBroker(ctx, "")
	if err != nil {
		return err
	}
	const line = `2027-01-01 \"GET /é\" 200 in 3 ms, from the usual place, with the usual outcome and no remark\n`
	lines := 1e6 * scale / len(line)
	result, _ := jsontext.AppendQuote(nil, `{"first":"START","log":"`+strings.Repeat(line, lines)+`"}`) // It is valid UTF-8.
	go timeEach(func() bool { return true }, func() error { return n.answer(result) })                  //nolint:errcheck // It ends with its connection.
	go keyed[0].answerInvokes(ctx, result)
	for _, to := range []struct{ transport, id string }{{"the Bridge", nodeID(0)}, {"OpenClaw's protocol", keyed[0].id}} {
		label, params := "A 1 MB result over "+to.transport, `{"node":"`+to.id+`","command":"device.info"}`
		s.run(ctx, errand{label: label, cli: "nodes invoke --command device.info --node " + to.id, op: "nodes.invoke", params: params,
			tool: "invoke", argument: params, mark: `remark\n`, count: lines, toolMark: "START"})
		s.measure(label, "MQTT", `remark\n`, lines, bus.exchange(ctx, "nodegate/"+to.id+"/invoke/device.info", "{}", 1))
	}
	history, count := "readings --since 999d --node "+nodeID(0), days*scale*24*60
	s.run(ctx,
		errand{label: "A history of 43,200 readings", cli: history + " --json", op: "readings.history", params: `{"node":"` + nodeID(0) + `"}`,
			mark: "celsius", count: count,
			tool: "get_readings", argument: `{"node":"` + nodeID(0) + `","since":"999d"}`, toolMark: fmt.Sprintf(" %d ", count)},
		errand{label: "The same as CSV", cli: history + " --csv", mark: "celsius", count: count},
		errand{label: "`backup` with those", cli: "backup " + s.bench.scratch + "/backup", mark: "Saved", count: 1},
	)
	return nil
}

// answerInvokes gives each invoke the result, which is quoted, until the socket closes.
func (n *keyedNode) answerInvokes(ctx context.Context, result []byte) {
	for frame, err := n.exchange(ctx, ""); err == nil; frame, err = n.exchange(ctx, "") {
		if frame.Get("event").Str == "node.invoke.request" {
			const answer = `{"type":"req","id":"1","method":"node.invoke.result","params":{"id":%s,"nodeId":%q,"ok":true,"payloadJSON":%s}}`
			_ = n.Write(ctx, websocket.MessageText, fmt.Appendf(nil, answer, frame.Get("payload.id").Raw, n.id, result)) // The read fails too.
		}
	}
}

// nodeHost has a real node host.
func (s *stage) nodeHost(ctx context.Context, scale int) error {
	files := s.bench.scratch
	fleet, err := s.bench.startHosts(ctx, 1, []string{"system.run", "file.get", "file.put"}, "--allow-run", "cat", "--allow-files", files)
	if err != nil {
		return err
	}
	defer fleet.stop()
	s.gatewayHome, s.gateway = fleet.gatewayHome, fleet.gateway
	count, small := 100_000*scale, strings.Repeat("123456789\n", 1000*scale)
	lines, readings := strings.Repeat("One line of a log.\n", count), strings.Repeat(`{"celsius":21.5}`+"\n", count/100)
	if err := errors.Join(os.WriteFile(files+"/log", []byte(lines), 0o600), os.WriteFile(files+"/small", []byte(small), 0o600)); err != nil {
		return err
	}
	s.run(ctx,
		errand{label: "`nodes run`, with 100,000 lines of output", cli: "nodes run -- cat " + files + "/log", mark: "\n", count: count},
		errand{label: "The same with `--all`", cli: "nodes run --all -- cat " + files + "/log", mark: ": One line", count: count},
		errand{label: "The same from `--stdin`", cli: "nodes run --stdin -- cat", stdin: lines, mark: "\n", count: count},
	)
	s.measure("`nodes cp` of 10 KB, there and back", "CLI", small, 1, func() ([]byte, error) {
		err := errors.Join(s.cli(ctx, "nodes", "cp", files+"/small", ":sent")(), s.cli(ctx, "nodes", "cp", ":sent", files+"/fetched")())
		fetched, readErr := os.ReadFile(files + "/fetched")
		return fetched, errors.Join(err, readErr, os.Remove(files+"/fetched"))
	})
	s.tokens = make([]string, 1) // countReadings asks about that many nodes.
	var sent, stored int64
	s.measure("`emit` of 1,000 lines, until the gateway has them", "CLI", "arrived true", 1, func() ([]byte, error) {
		if _, err := s.output(ctx, readings, "emit temperature - --home "+s.home.Path(nodeID(0))); err != nil {
			return nil, err
		}
		sent += int64(count / 100)
		for keepOn := during(time.Minute); err == nil && stored < sent && keepOn(); time.Sleep(time.Millisecond) {
			stored, err = s.countReadings(ctx)
		}
		return fmt.Append(nil, "arrived ", stored == sent), err
	})
	return nil
}
