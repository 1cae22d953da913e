package methods

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/nodegate/nodegate/gateway/internal/fault"
	"github.com/nodegate/nodegate/gateway/internal/fleet"
)

// WakeWordsKey is the setting that holds the wake words, as an array.
const WakeWordsKey = "voicewake"

type triggers struct {
	Triggers []string `json:"triggers"`
}

// wakeWords holds the words as a message, which every connect and every
// voicewake.get would otherwise encode anew.
type wakeWords struct {
	// changing orders the changes, so that nodes hear them as they were stored.
	changing sync.Mutex
	answer   atomic.Pointer[fleet.Message]

	mu    sync.RWMutex
	event []*fleet.Message
}

// greet holds mu while it sends, or old words could overtake a change.
func (w *wakeWords) greet(link *fleet.Link) {
	w.mu.RLock()
	defer w.mu.RUnlock()
	link.Emit(w.event...)
}

func (t *Table) loadWakeWords() error {
	var words []string
	err := t.Settings.Setting(WakeWordsKey, &words)
	t.announceWakeWords(CleanWakeWords(words))
	return err
}

func (t *Table) announceWakeWords(words []string) {
	message := fleet.NewEvent("voicewake.changed", triggers{words}).As(fleet.State)
	t.wakeWords.answer.Store(message)
	t.wakeWords.mu.Lock()
	t.wakeWords.event = []*fleet.Message{message}
	t.wakeWords.mu.Unlock()
	t.Fleet.Broadcast(message)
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

func (t *Table) setWakeWords(_ context.Context, link *fleet.Link, params setWakeWordsParams) (triggers, error) {
	if params.Triggers == nil {
		return triggers{}, fault.Invalid("triggers is required: give an array of wake words, or [] for the default ones")
	}
	link.Spend(fleet.BroadcastCost)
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
