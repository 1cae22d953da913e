package rules

import (
	"bytes"
	"context"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodegate/nodegate/frames/peerjson"
	"github.com/nodegate/nodegate/gateway/internal/fleet/commands"
	"github.com/nodegate/nodegate/gateway/internal/media"
	"github.com/nodegate/nodegate/gateway/internal/share/spool"
)

const (
	// maxResult holds a photo of 24 MB in base64.
	maxResult = 32 << 20
	// modestResult is how much of a result is read without a share of resultMemory.
	modestResult = 16 << 10
	resultMemory = 96 << 20
	// resultCopies is how often a result is in memory while a step passes it on.
	resultCopies = 3
)

// result is what a step leaves for the next. Its zero value is null.
type result struct {
	content *spool.Buffer
	// media is set if the content has a photo or a video.
	media commands.Result
	// unusable fails a step that needs the result, and no other.
	unusable error
}

func resultOf(value any) result { return result{content: spool.Of(peerjson.MustMarshal(value))} }

func (r result) close() {
	if r.content != nil {
		r.content.Close()
	}
}

// loadResult returns the previous step's result. A large one counts against the rule's
// share of memory until ctx ends.
func (f *firing) loadResult(ctx context.Context) ([]byte, error) {
	if f.previous.content == nil {
		return nil, f.previous.unusable
	}
	size := f.previous.content.Size()
	if size > maxResult {
		return nil, fmt.Errorf("the previous step's result has %d bytes, and a step can take %d MiB", size, maxResult>>20)
	}
	if size > modestResult {
		if err := f.engine.results.Hold(ctx, f.who.Key(), resultCopies*size); err != nil {
			return nil, err
		}
	}
	content, err := f.previous.content.Bytes()
	if err != nil {
		return nil, err
	}
	return content, f.mayGoOn(ctx) // The wait for memory may have been long.
}

// factsWithResult takes a result that is not JSON for text.
func (f *firing) factsWithResult(ctx context.Context) (facts, error) {
	all := f.facts
	content, err := f.loadResult(ctx)
	content = bytes.TrimSpace(content)
	switch {
	case len(content) == 0:
	case peerjson.Validate(content) == nil:
		all.Result = content
	default:
		all.Result, _ = jsontext.AppendQuote(nil, content) // It replaces what is not UTF-8.
	}
	return all, err
}

// input returns the facts and the result as one line of JSON.
func (f *firing) input(ctx context.Context) ([]byte, error) {
	all, err := f.factsWithResult(ctx)
	if err != nil {
		return nil, err
	}
	return json.Marshal(all, peerjson.Lenient)
}

func (f *firing) render(ctx context.Context, t *template) (jsontext.Value, error) {
	if !t.usesResult() {
		return t.render(f.facts)
	}
	all, err := f.factsWithResult(ctx)
	if err != nil {
		return nil, err
	}
	return t.render(all)
}

// takeMedia returns the photo or video of the previous step, whose result it uses up.
func (f *firing) takeMedia(ctx context.Context) (media.File, error) {
	content, err := f.loadResult(ctx)
	if err != nil {
		return media.File{}, err
	}
	file, err := media.Take(content, f.previous.media)
	if err != nil {
		return file, detailed{fmt.Sprintf("the previous step gave no usable %s", f.previous.media), err.Error()}
	}
	return file, nil
}
