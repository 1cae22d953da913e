package commands

import (
	"time"

	"github.com/nodegate/nodegate/gateway/internal/fleet/commands/declared"
)

// Names of commands that the gateway itself treats specially.
const (
	Run          = "system.run"
	SetApprovals = "system.execApprovals.set"
	Notify       = declared.Notify
	FileGet      = declared.FileGet
	FilePut      = declared.FilePut
)

// MaxInlineFile is the largest file that FileGet and FilePut carry without a stream.
const MaxInlineFile = declared.MaxInlineFile

var (
	facing   = Param{Name: "facing", Type: String, Enum: []string{"front", "back"}, Help: "which camera"}
	deviceID = Param{Name: "deviceId", Type: String, Help: "a camera's id from camera.list"}
	maxWidth = Param{Name: "maxWidth", Type: Integer, Min: 1, Help: "the most pixels across"}
	quality  = Param{Name: "quality", Type: Number, Max: 1, Help: "JPEG quality, from 0 to 1"}
	duration = Param{Name: "durationMs", Type: Integer, Min: 1, Max: 60_000, Help: "how long to record, in milliseconds"}
	filePath = Param{Name: "path", Type: String, Required: true, Help: "the file, within a folder that the node allows"}
	audio    = Param{Name: "includeAudio", Type: Boolean, Help: "record sound too"}
)

// catalogue describes each known command once, for the CLI, the console, the
// agent's tools and MCP.
var catalogue = []Command{
	{Name: "camera.list", Summary: "List the cameras"},
	{Name: "camera.snap", Summary: "Take a photo", Result: Image, Dangerous: true, Params: []Param{
		facing, deviceID, maxWidth, quality,
		{Name: "delayMs", Type: Integer, Max: 10_000, Help: "how long to wait first, in milliseconds"},
	}},
	{Name: "camera.clip", Summary: "Record a video", Result: Video, Dangerous: true, deadline: 90 * time.Second, Params: []Param{facing, deviceID, duration, audio}},
	{Name: "screen.record", Summary: "Record the screen", Result: Video, Dangerous: true, deadline: 120 * time.Second, Params: []Param{
		duration, audio,
		{Name: "fps", Type: Number, Min: 1, Max: 60, Help: "frames a second"},
		{Name: "screenIndex", Type: Integer, Help: "which screen, from 0"},
	}},
	{Name: "location.get", Summary: "Get the location", Dangerous: true, Params: []Param{
		{Name: "maxAgeMs", Type: Integer, Help: "accept a fix of this age, in milliseconds"},
		{Name: "desiredAccuracy", Type: String, Enum: []string{"coarse", "balanced", "precise"}, Help: "how exact"},
		{Name: "timeoutMs", Type: Integer, Help: "how long to wait for a fix, in milliseconds"},
	}},
	{Name: "sms.send", Summary: "Send a text message", Dangerous: true, Params: []Param{
		{Name: "to", Type: String, Required: true, Help: "the phone number"},
		{Name: "message", Type: String, Required: true, Help: "the text"},
	}},

	{Name: "canvas.present", Summary: "Show the canvas", Shows: true, Params: []Param{
		{Name: "url", Type: String, Help: "the page to show: a URL, or a file of the canvas host such as index.html"},
		{Name: "placement", Type: Object, Help: "x, y, width and height, on a Mac"},
	}},
	{Name: "canvas.hide", Summary: "Hide the canvas", Shows: true},
	{Name: "canvas.navigate", Summary: "Load a page in the canvas", Shows: true, Params: []Param{
		{Name: "url", Type: String, Required: true, Help: "a URL, or a file of the canvas host such as index.html"},
	}},
	{Name: "canvas.eval", Summary: "Run JavaScript in the canvas", Dangerous: true, Params: []Param{
		{Name: "javaScript", Type: String, Required: true, Help: "the code"},
	}},
	{Name: "canvas.snapshot", Summary: "Take a picture of the canvas", Result: Image, Dangerous: true, Params: []Param{
		{Name: "format", Type: String, Enum: []string{"jpeg", "jpg", "png"}, Help: "the image format"}, maxWidth, quality,
	}},
	{Name: "canvas.a2ui.push", Summary: "Draw A2UI v0.8 messages on the canvas", Shows: true, Params: []Param{
		{Name: "messages", Type: Objects, Required: true, spared: true, Help: "each with one of surfaceUpdate, dataModelUpdate, beginRendering, deleteSurface"},
	}},
	{Name: "canvas.a2ui.pushJSONL", Summary: "Draw A2UI v0.8 messages, given one a line, on the canvas", Shows: true, Params: []Param{
		{Name: "jsonl", Type: String, Required: true, Help: "lines such as " + TextSurface("Hello")},
	}},
	{Name: "canvas.a2ui.reset", Summary: "Clear what A2UI has drawn", Shows: true},

	{Name: FileGet, Summary: "Read a file of at most 1 MiB, as text or base64", Dangerous: true, Params: []Param{filePath}},
	{Name: FilePut, Summary: "Write a file of at most 1 MiB", Dangerous: true, Params: []Param{
		filePath,
		{Name: "text", Type: String, Help: "the content, if it is text"},
		{Name: "base64", Type: String, Help: "the content in base64, in place of text"},
		{Name: "mode", Type: String, Help: "the permission bits in octal, such as 644"},
	}},

	{Name: Notify, Summary: "Show a notification", Shows: true, Params: []Param{
		{Name: "title", Type: String, Help: "the title"},
		{Name: "body", Type: String, Help: "the text"},
		{Name: "sound", Type: String, Help: "a sound's name"},
		{Name: "priority", Type: String, Enum: []string{"passive", "active", "timeSensitive"}, Help: "how much it interrupts"},
		{Name: "delivery", Type: String, Enum: []string{"system", "overlay", "auto"}, Help: "where it appears"},
	}},
	{Name: Run, Summary: "Run a program, without a shell", Dangerous: true, Params: []Param{
		{Name: "command", Type: Strings, Required: true, Help: "the program and its arguments"},
		{Name: "cwd", Type: String, Help: "the folder to run it in"},
		{Name: "env", Type: Object, Help: "further environment variables"},
		{Name: "timeoutMs", Type: Integer, Help: "kill it after this many milliseconds"},
		{Name: "needsScreenRecording", Type: Boolean, Help: "it needs a Mac's screen recording permission"},
	}},
	{Name: "system.which", Summary: "Find programs on the PATH", Params: []Param{
		{Name: "bins", Type: Strings, Required: true, Help: "the programs' names"},
	}},
	{Name: "system.execApprovals.get", Summary: "Read the node's own rules for running programs"},
	{Name: SetApprovals, Summary: "Replace the node's own rules for running programs", Dangerous: true, Params: []Param{
		{Name: "file", Type: Object, Required: true, Help: "the rules"},
		{Name: "baseHash", Type: String, Help: "the hash that system.execApprovals.get gave"},
	}},
	{Name: "device.info", Summary: "Describe the machine"},
}
