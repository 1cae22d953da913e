package agent

import (
	"strings"
	"unicode"
)

const beginThinking, endThinking = "<think>", "</think>"

// opening holds back the start of a reply until it is clearly neither a <think>
// block nor a server's stand-in for no answer.
type opening struct {
	pass        func(string)
	placeholder string

	held           string
	thinking, done bool
}

func (o *opening) write(delta string) {
	if o.done {
		o.pass(delta)
		return
	}
	o.held += delta
	for {
		if !o.thinking {
			o.held = strings.TrimLeftFunc(o.held, unicode.IsSpace)
			o.thinking = strings.HasPrefix(o.held, beginThinking)
		}
		if !o.thinking {
			break
		}
		_, after, closed := strings.Cut(o.held, endThinking)
		if !closed {
			o.held = o.held[max(0, len(o.held)-len(endThinking)):]
			return
		}
		o.held, o.thinking = after, false
	}
	if !strings.HasPrefix(beginThinking, o.held) && !strings.HasPrefix(o.placeholder, o.held) {
		o.done = true
		o.pass(o.held)
	}
}

func (o *opening) end() {
	if !o.done && !o.thinking && o.held != o.placeholder {
		o.pass(o.held)
	}
}

// WithoutThinking returns what follows reasoning that has only a closing tag, as when
// a template has written the opening one. A tag that the text merely mentions stays.
func WithoutThinking(text string) string {
	at := strings.LastIndex(text, endThinking)
	if at < 0 || strings.Contains(text[:at], beginThinking) || at > 0 && strings.ContainsRune(" `'\"", rune(text[at-1])) {
		return text
	}
	return text[at+len(endThinking):]
}

// untagged can hold text back until it is known not to be such reasoning.
type untagged struct {
	pass    func(string)
	holding bool

	held   strings.Builder
	closed bool // a closing tag has been dropped, with what came before it
}

// write returns how many bytes are held.
func (u *untagged) write(delta string) int {
	if !u.holding {
		u.pass(delta)
		return 0
	}
	searched := max(0, u.held.Len()-len(endThinking)+1)
	u.held.WriteString(delta)
	if text := u.held.String(); strings.Contains(text[searched:], endThinking) && len(WithoutThinking(text)) < len(text) {
		u.closed = true
		u.release()
	}
	return u.held.Len()
}

func (u *untagged) release() {
	text := WithoutThinking(u.held.String())
	u.holding = false
	u.held.Reset()
	u.pass(text)
}
