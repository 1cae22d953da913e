package methods

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/nodegate/nodegate/frames"
	"github.com/nodegate/nodegate/gateway/fleet"
)

// WakeWordsKey is the setting that holds the wake words, as an array.
const WakeWordsKey = "voicewake"

type triggers struct {
	Triggers []string `json:"triggers"`
}

// wakeWords holds the words in their two encodings, which every connect and
// every voicewake.get would otherwise make anew.
type wakeWords struct {
	// changing orders the changes, so that nodes hear them as they were stored.
	changing sync.Mutex
	answer   atomic.Pointer[frames.Payload]

	mu    sync.RWMutex
	event []byte
}

func (w *wakeWords) payload() frames.Payload { return *w.answer.Load() }

// greet holds mu while it sends, or old words could overtake a change.
func (w *wakeWords) greet(link *fleet.Link) {
	w.mu.RLock()
	defer w.mu.RUnlock()
	link.Send(w.event)
}

func (t *Table) loadWakeWords() error {
	var words []string
	err := t.Settings.Setting(WakeWordsKey, &words)
	t.announceWakeWords(CleanWakeWords(words))
	return err
}

func (t *Table) announceWakeWords(words []string) {
	answer := frames.NewPayload(triggers{words})
	event := frames.Event("voicewake.changed", answer)
	t.wakeWords.answer.Store(&answer)
	t.wakeWords.mu.Lock()
	t.wakeWords.event = event
	t.wakeWords.mu.Unlock()
	t.Fleet.Broadcast(event)
}

// SetWakeWords stores the wake words and tells every node.
func (t *Table) SetWakeWords(words []string) ([]string, error) {
	words = CleanWakeWords(words)
	t.wakeWords.changing.Lock()
	defer t.wakeWords.changing.Unlock()
	if err := t.Settings.SetSetting(WakeWordsKey, words); err != nil {
		return nil, err
	}
	t.announceWakeWords(words)
	return words, nil
}

type setWakeWordsParams struct {
	lenient
	Triggers any `json:"triggers"`
}

func (t *Table) setWakeWords(_ caller, params setWakeWordsParams) (triggers, error) {
	var words []string
	items, _ := params.Triggers.([]any)
	for _, item := range items {
		if word, ok := item.(string); ok {
			words = append(words, word)
		}
	}
	words, err := t.SetWakeWords(words)
	return triggers{words}, err
}

// CleanWakeWords keeps at most 32 words of 64 characters. None means the default.
func CleanWakeWords(words []string) (clean []string) {
	for _, word := range words {
		if word = strings.TrimSpace(word); word != "" && len(clean) < 32 {
			clean = append(clean, fmt.Sprintf("%.64s", word))
		}
	}
	if clean == nil {
		return []string{"clawd", "claude", "computer"}
	}
	return clean
}
