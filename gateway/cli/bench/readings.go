package bench

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodegate/nodegate/gateway/control/api"
)

const (
	reportsInFlight = 32
	raisedRate      = "NODEGATE_LIMITS_NODERATE=10000000"
)

// recorder is a fresh server that stores readings, and how to send it some.
type recorder struct {
	peer   peer
	server *server
	// dir has all that it stores.
	dir string
	// plain appends a reading that gets no answer.
	plain func(to []byte, node int, s sample) []byte
	// acknowledged appends one whose answer, ack, comes once it and all before it are stored.
	acknowledged func(to []byte, node, seq int, s sample) []byte
	ack          []string
	// stored counts the readings that it has.
	stored func() (int64, error)
}

// A readingLoad sends readings. It returns how many, and how long it took until all were stored.
type readingLoad func(*recorder, []*node) (int64, time.Duration, error)

// plainReadings measures readings that nobody waits for, beside JetStream as it comes.
func (b *bench) plainReadings(ctx context.Context) error {
	perNode := max(b.readings/busyNodes, 1)
	return b.compareRecorders(ctx, "readings as plain events", "", func(r *recorder, nodes []*node) (int64, time.Duration, error) {
		// Only each node's last reading is acknowledged, which shows that its others are stored.
		loads := make([]exchange, len(nodes))
		for node := range nodes {
			var text []byte
			samples := newSensors(node).samples(perNode)
			for _, s := range samples[:perNode-1] {
				text = r.plain(text, node, s)
			}
			loads[node] = exchange{string(r.acknowledged(text, node, 1, samples[perNode-1])), r.ack}
		}
		var group errgroup.Group
		began := time.Now()
		for i, n := range nodes {
			group.Go(func() error { return n.do(loads[i]) })
		}
		err := group.Wait()
		return int64(perNode * len(nodes)), time.Since(began), err
	})
}

// acknowledgedReadings measures readings that are each acknowledged from the disk.
func (b *bench) acknowledgedReadings(ctx context.Context) error {
	label := fmt.Sprintf("readings acknowledged from the disk, %d in flight", reportsInFlight)
	return b.compareRecorders(ctx, label, "sync_interval: always", func(r *recorder, nodes []*node) (int64, time.Duration, error) {
		samples, sent := make([][]sample, len(nodes)), make([]int, len(nodes))
		for node := range nodes {
			samples[node] = newSensors(node).samples(3000)
		}
		acks := slices.Repeat(r.ack, reportsInFlight)
		var group errgroup.Group
		began, keepOn := time.Now(), during(b.duration)
		for i, n := range nodes {
			group.Go(func() error {
				var text []byte
				return only(timeEach(keepOn, func() error {
					text = text[:0]
					for range reportsInFlight {
						sent[i]++
						text = r.acknowledged(text, i, sent[i], samples[i][sent[i]%len(samples[i])])
					}
					return n.do(exchange{string(text), acks})
				}))
			})
		}
		err := group.Wait()
		var total int64
		for _, count := range sent {
			total += int64(count)
		}
		return total, time.Since(began), err
	})
}

// compareRecorders puts a load on the gateway and on JetStream with a further setting.
func (b *bench) compareRecorders(ctx context.Context, label, natsSetting string, load readingLoad) error {
	starts := []func(context.Context) (*recorder, error){b.startRecorder}
	if b.nats == "" {
		skip(nats, "-nats names its binary")
	} else {
		starts = append(starts, func(ctx context.Context) (*recorder, error) { return b.startJetStream(ctx, natsSetting) })
	}
	for range b.rounds {
		for _, start := range starts {
			r, err := start(ctx)
			if err != nil {
				return err
			}
			if err := b.measureRecorder(ctx, r, label, load); err != nil {
				return fmt.Errorf("%s: %w", r.peer.name, err)
			}
		}
	}
	return nil
}

// measureRecorder stops the server, so that its files are measured at rest.
func (b *bench) measureRecorder(ctx context.Context, r *recorder, label string, load readingLoad) error {
	sent, err := b.timeLoad(ctx, r, label, load)
	r.server.stop()
	if err != nil {
		return err
	}
	size, err := folderSize(r.dir)
	b.report.add(r.peer.name, label+": disk for each", "bytes", float64(size)/float64(sent))
	return err
}

// timeLoad fails unless the server has stored exactly the readings that were sent.
func (b *bench) timeLoad(ctx context.Context, r *recorder, label string, load readingLoad) (int64, error) {
	nodes, _, err := storm(ctx, r.peer, r.server.address, busyNodes, stormWidth)
	if err != nil {
		return 0, err
	}
	defer closeAll(nodes)
	before := r.server.cpuTime()
	sent, took, err := load(r, nodes)
	if err != nil {
		return 0, err
	}
	worked := r.server.cpuTime() - before
	stored, err := r.stored()
	if err != nil {
		return 0, err
	}
	if stored != sent {
		return 0, fmt.Errorf("%d readings are stored, but %d were sent", stored, sent)
	}
	b.report.add(r.peer.name, label, "1/s", float64(sent)/took.Seconds())
	b.report.add(r.peer.name, label+": the server's processor time for each", "µs", float64(worked.Microseconds())/float64(sent))
	return sent, nil
}

func folderSize(dir string) (size int64, _ error) {
	err := filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			size += info.Size()
		}
		return err
	})
	return size, err
}

func (b *bench) startRecorder(ctx context.Context) (*recorder, error) {
	home, err := b.newHome(ctx, busyNodes, raisedRate)
	if err != nil {
		return nil, err
	}
	r := &recorder{
		peer:  home.peer(),
		dir:   string(home.home),
		plain: func(to []byte, _ int, s sample) []byte { return appendEvent(to, s) },
		acknowledged: func(to []byte, _, seq int, s sample) []byte {
			const request = `{"type":"req","id":"report","method":"readings.report",` +
				`"params":{"sequence":"6f1c2a9e-boot","readings":[{"seq":%d,"name":"%s","value":%s}]}}` + "\n"
			return fmt.Appendf(to, request, seq, s.name, s.value)
		},
		ack:    []string{reportStored},
		stored: func() (int64, error) { return home.countReadings(ctx) },
	}
	r.server, err = home.start(ctx)
	return r, err
}

func appendEvent(to []byte, s sample) []byte {
	return fmt.Appendf(to, `{"type":"event","event":"%s","payload":%s}`+"\n", s.name, s.value)
}

// reportStored is the answer to a readings.report of which nothing was refused.
const reportStored = `{"type":"res","id":"report","ok":true,"payloadJSON":"{}"`

func (h *gatewayHome) countReadings(ctx context.Context) (count int64, _ error) {
	operator := api.Local(h.home.Socket())
	defer operator.Close()
	for node := range h.tokens {
		params := api.ReadingHistoryParams{
			ReadingsParams: api.ReadingsParams{Node: nodeID(node)},
			SinceMs:        time.Now().Add(-day).UnixMilli(),
			EveryMs:        day.Milliseconds(),
		}
		history, err := api.ReadingHistory.Call(ctx, operator, params)
		if err != nil {
			return 0, err
		}
		for _, interval := range history.Readings {
			count += interval.Count
		}
	}
	return count, nil
}
