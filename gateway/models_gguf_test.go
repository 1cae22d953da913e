//go:build models

package gateway_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/nodegate/nodegate/gateway/internal/gatewaytest"
)

// In the tiny model, each token alone decides the next. So the last character
// of the prompt selects the reply, and the chat template picks that character
// by the question.
const (
	plainReply = "Hello there."
	// toolQuestion is answered with toolReply.
	toolQuestion = "Notify me."
	// llama-server's grammar aborts the process unless body comes before title.
	toolReply = "<tool_call>\n" + `{"name": "node_system_notify", "arguments": {"body": "Tea", "title": "Ready"}}` + "\n</tool_call>"
	// endlessQuestion is answered with "on and on and" and so on.
	endlessQuestion = "Go on."

	// modelWindow is in tokens. Each byte of a prompt takes at least one.
	modelWindow = 4096
)

// jinjaTemplate is for llama-server. Like Mistral's, it insists that the user
// and the assistant take turns, and does not count tool calls and results.
const jinjaTemplate = `
{%- set turns = namespace(count=0) -%}
{%- for m in messages if m.role == 'user' or (m.role == 'assistant' and not m.tool_calls) -%}
	{%- if (m.role == 'user') != (turns.count % 2 == 0) -%}
		{{- raise_exception('Conversation roles must alternate') -}}
	{%- endif -%}
	{%- set turns.count = turns.count + 1 -%}
{%- endfor -%}
{%- if tools -%}
	{{- '<|im_start|>system\n' + (tools | tojson) + '<|im_end|>\n' -}}
{%- endif -%}
{%- for m in messages -%}
	{{- '<|im_start|>' + m.role + '\n' + (m.content or '') -}}
	{%- for call in m.tool_calls or [] -%}
		{{- '<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' -}}
		{{- (call.function.arguments | tojson) + '}\n</tool_call>' -}}
	{%- endfor -%}
	{{- '<|im_end|>\n' -}}
{%- endfor -%}
{%- if add_generation_prompt -%}
	{{- '<|im_start|>assistant\n' -}}
	{%- if messages[-1].content == '` + toolQuestion + `' -%}!{%- endif -%}
	{%- if messages[-1].content == '` + endlessQuestion + `' -%}#{%- endif -%}
{%- endif -%}`

// goTemplate is for Ollama, which does not read Jinja.
const goTemplate = `{{ $last := "" }}{{ if .Tools }}<|im_start|>system
{{ range .Tools }}{{ . }}{{ end }}<|im_end|>
{{ end }}{{ range .Messages }}{{ $last = .Content }}<|im_start|>{{ .Role }}
{{ .Content }}{{ if .ToolCalls }}<tool_call>
{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}{{ end }}
</tool_call>{{ end }}<|im_end|>
{{ end }}<|im_start|>assistant
{{ if eq $last "` + toolQuestion + `" }}!{{ else if eq $last "` + endlessQuestion + `" }}#{{ end }}`

// writeTinyModel writes a llama model of one layer that adds nothing, so that
// a token's embedding goes straight to the output. It returns the path.
func writeTinyModel(t *testing.T) string {
	const (
		width                             = 8
		normal, unknown, control, rawByte = 1, 2, 3, 6 // kinds of token
	)
	// The model says these tokens. Each has a dimension of the embedding.
	said := []string{"Hello", " there.", toolReply, " on", " and", "</s>"}
	next := map[string]string{ // Any other token leads to said[0].
		"Hello": " there.", " there.": "</s>",
		byteToken('!'): toolReply, toolReply: "</s>",
		byteToken('#'): " on", " on": " and", " and": " on",
	}

	tokens, kinds := []string{"<unk>", "<s>", "</s>"}, []int32{unknown, control, control}
	for b := range 256 {
		tokens, kinds = append(tokens, byteToken(b)), append(kinds, rawByte)
	}
	for _, token := range said[:len(said)-1] {
		tokens, kinds = append(tokens, token), append(kinds, normal)
	}

	embedding, output := make([]float32, width*len(tokens)), make([]float32, width*len(tokens))
	for i, token := range tokens {
		embedding[width*i+max(0, slices.Index(said, next[token]))] = 1
		if dimension := slices.Index(said, token); dimension >= 0 {
			output[width*i+dimension] = 20 // This outweighs any temperature or penalty in use.
		}
		tokens[i] = strings.ReplaceAll(token, " ", "▁")
	}

	var file gguf
	file.set("general.architecture", "llama")
	file.set("llama.context_length", uint32(modelWindow))
	file.set("llama.embedding_length", uint32(width))
	file.set("llama.feed_forward_length", uint32(width))
	file.set("llama.block_count", uint32(1))
	file.set("llama.attention.head_count", uint32(1))
	file.set("llama.attention.layer_norm_rms_epsilon", float32(1e-5))
	file.set("tokenizer.ggml.model", "llama")
	file.set("tokenizer.ggml.tokens", tokens)
	file.set("tokenizer.ggml.token_type", kinds)
	file.set("tokenizer.chat_template", jinjaTemplate)
	file.addTensor("token_embd", embedding, width, uint64(len(tokens)))
	file.addTensor("output", output, width, uint64(len(tokens)))
	for _, name := range []string{"output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"} {
		file.addTensor(name, slices.Repeat([]float32{1}, width), width)
	}
	for _, name := range []string{"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"} {
		file.addTensor("blk.0."+name, make([]float32, width*width), width, width)
	}
	path := filepath.Join(t.TempDir(), "tiny.gguf")
	Check(t, os.WriteFile(path, file.bytes(), 0o600))
	return path
}

func byteToken(b int) string { return fmt.Sprintf("<0x%02X>", b) }

// gguf builds a file of GGUF version 3.
type gguf struct {
	keyCount, tensorCount   uint64
	metadata, tensors, data bytes.Buffer
}

// The types of GGUF's metadata, and the one type of tensor in use.
const (
	ggufUint32    uint32 = 4
	ggufInt32     uint32 = 5
	ggufFloat32   uint32 = 6
	ggufString    uint32 = 8
	ggufArray     uint32 = 9
	ggufTensorF32 uint32 = 0
)

func (g *gguf) set(key string, value any) {
	g.keyCount++
	switch value := value.(type) {
	case uint32:
		ggufWrite(&g.metadata, key, ggufUint32, value)
	case float32:
		ggufWrite(&g.metadata, key, ggufFloat32, value)
	case string:
		ggufWrite(&g.metadata, key, ggufString, value)
	case []int32:
		ggufWrite(&g.metadata, key, ggufArray, ggufInt32, uint64(len(value)), value)
	case []string:
		ggufWrite(&g.metadata, key, ggufArray, ggufString, uint64(len(value)))
		for _, text := range value {
			ggufWrite(&g.metadata, text)
		}
	default:
		panic(fmt.Sprintf("no GGUF type for %T", value))
	}
}

func (g *gguf) addTensor(name string, values []float32, shape ...uint64) {
	g.tensorCount++
	ggufWrite(&g.tensors, name+".weight", uint32(len(shape)), shape, ggufTensorF32, uint64(g.data.Len()))
	ggufWrite(&g.data, values)
	ggufAlign(&g.data)
}

func (g *gguf) bytes() []byte {
	file := bytes.NewBufferString("GGUF")
	ggufWrite(file, uint32(3), g.tensorCount, g.keyCount, g.metadata.Bytes(), g.tensors.Bytes())
	ggufAlign(file)
	return append(file.Bytes(), g.data.Bytes()...)
}

// ggufWrite writes numbers in little-endian order, and strings after their length.
func ggufWrite(to *bytes.Buffer, values ...any) {
	for _, value := range values {
		if text, ok := value.(string); ok {
			ggufWrite(to, uint64(len(text)), []byte(text))
		} else if err := binary.Write(to, binary.LittleEndian, value); err != nil {
			panic(err)
		}
	}
}

func ggufAlign(buffer *bytes.Buffer) {
	for buffer.Len()%32 != 0 {
		buffer.WriteByte(0)
	}
}
