package agent

import (
	"net/http"
	"slices"
	"strconv"
)

// minTokenCap is the least room for a reply that is worth asking with.
const minTokenCap = 512

// These words hint at what a server has refused. Without them, guesses find out.
var (
	overflowWords = []string{"context_length", "context length", "context window", "context size", "context_size", "prompt is too long", "request_too_large"}
	pictureWords  = []string{"image", "multimodal", "multi-modal", "vision"}
	noToolsWords  = []string{"support tool", "tool-choice", "tool choice", "tools param", "function calling"}
)

// shape is how much of a turn goes into its requests.
type shape struct {
	lesson
	noTools bool
}

// heed changes the request as a refusal suggests, and reports whether it did.
func (r *request) heed(failure *serverError) bool {
	namesCap := failure.says(strconv.Itoa(r.maxTokens)) && failure.says("token") && r.maxTokens/2 >= minTokenCap
	overflows := failure.says(overflowWords...) || failure.status == http.StatusRequestEntityTooLarge
	capIsLarger := namesCap && r.maxTokens*bytesPerToken > sizeOf(r.messages)
	switch {
	case overflows && !capIsLarger && r.shorten():
		return true
	case namesCap && !failure.temporary():
		r.maxTokens /= 2
		return true
	case failure.says(noToolsWords...) && !r.begun() && r.offered() != nil:
		r.noTools, r.toolRefusal, r.opening = true, failure, nil
		return true
	case failure.says("schema") && !r.begun() && slices.ContainsFunc(r.offered(), tool.hasOwnSchema):
		r.tools = withoutOwnSchemas(r.tools)
		return true
	case failure.says(pictureWords...):
		return r.dropSuspects()
	}
	return false
}

// shorten drops history, and reports whether there was any. A failed turn that is most
// of it has failed for its length, and goes first. Nothing else changes what the model has
// seen within a turn, and Claude's thinking is bound to that.
func (r *request) shorten() bool {
	past := r.opening[:len(r.opening)-1]
	if len(past) == 0 {
		return false
	}
	oversized := func(turn []Message) bool { return hasFailed(turn) && sizeOf(turn) > sizeOf(past)/2 }
	if !r.begun() && slices.ContainsFunc(turnsOf(past), oversized) {
		return r.dropSuspects()
	}
	r.budget, r.opening = sizeOf(r.opening)/2, nil
	for i, m := range r.exchanges {
		if _, isClaudes := m.attached.([]block); isClaudes {
			r.exchanges[i].attached = nil
		}
	}
	return true
}

// dropSuspects leaves out what is most likely to have caused a refusal, and reports
// whether there was any. Before the model's first answer, that is the pictures and
// the failed turns of the past. After it, that is the pictures it has not yet seen.
// The question itself always stays, so that its sender hears of a refusal.
func (r *request) dropSuspects() bool {
	if r.begun() {
		unseen := r.exchanges[r.seen:]
		found := slices.ContainsFunc(unseen, hasImage)
		for i := range unseen {
			unseen[i] = withoutImages(unseen[i], "(The model server does not take this picture.)")
		}
		return found
	}
	past := r.opening[:len(r.opening)-1]
	if !slices.ContainsFunc(past, hasImage) && !slices.ContainsFunc(turnsOf(past), hasFailed) {
		return false
	}
	r.suspectUntil, r.opening = max(r.suspectUntil+1, newest(r.past)), nil
	return true
}

// guesses returns ever smaller requests to try after a refusal whose cause is unknown.
// The tools come back after their own try, so that they are lost only if they must be.
func (r *request) guesses() (shapes []shape) {
	smaller, noTools := r.shape, r.shape
	smaller.maxTokens, noTools.noTools = min(r.maxTokens, 2*minTokenCap), r.noTools || r.tools != nil
	shapes = append(shapes, smaller, noTools)
	if len(r.opening) > 1 {
		for _, budget := range []int{sizeOf(r.opening) / 2, 0} {
			smaller.budget = budget
			shapes = append(shapes, smaller)
		}
	}
	least := smaller
	least.noTools = noTools.noTools
	return slices.DeleteFunc(slices.Compact(append(shapes, least)), func(s shape) bool { return s == r.shape })
}
