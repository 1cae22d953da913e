package commands

import "time"

// OpenClawAgent is the agent under whose rules an OpenClaw node runs programs, unless the
// caller names another. Those nodes move the rules of the agent "default" there.
const OpenClawAgent = "main"

func optional(name string, of Type, help string) Param {
	return Param{Name: name, Type: of, Help: help}
}

func required(name string, of Type, help string) Param {
	return Param{Name: name, Type: of, Help: help, Required: true}
}

var (
	limit    = Param{Name: "limit", Type: Integer, Min: 1, Help: "the most entries to give"}
	from     = optional("startISO", String, "the start, as an ISO 8601 time")
	until    = optional("endISO", String, "the end, as an ISO 8601 time")
	fullPath = required("path", String, "the absolute path")
)

// openClawCatalogue has the commands that only OpenClaw's apps and hosts offer. Params that
// are not listed pass unchecked. What reads a person's data is dangerous, as a camera is.
// What [Origin.NeedsGrantByName] covers is dangerous without being marked.
var openClawCatalogue = []Command{
	{Name: "device.status", Summary: "Get the state of the battery, storage and network"},
	{Name: "device.health", Summary: "Get the state of the memory, battery and power"},
	{Name: "device.permissions", Summary: "List what the app is permitted"},
	{Name: "device.apps", Summary: "List the installed apps", Dangerous: true, Params: []Param{
		optional("query", String, "part of an app's name"), limit, optional("includeSystem", Boolean, "list the system's apps too"),
	}},

	{Name: "screen.snapshot", Summary: "Take a picture of the screen", Result: Image, Dangerous: true, Params: []Param{
		optional("screenIndex", Integer, "which screen, from 0"), maxWidth, quality,
	}},
	{Name: "photos.latest", Summary: "Get the newest photo of the library", Result: Image, Dangerous: true, Params: []Param{maxWidth, quality}},
	{Name: "camera.ptz.status", Summary: "Read where a camera points, which switches it on", Dangerous: true, Params: []Param{deviceID}},
	{Name: "camera.ptz.control", Summary: "Pan, tilt or zoom a camera"},

	{Name: "contacts.search", Summary: "Search the contacts", Dangerous: true, Params: []Param{optional("query", String, "part of a name"), limit}},
	{Name: "contacts.add", Summary: "Add a contact", Dangerous: true, Params: []Param{
		optional("givenName", String, "the first name"),
		optional("familyName", String, "the last name"),
		optional("organizationName", String, "the company"),
		optional("phoneNumbers", Strings, "the phone numbers"),
		optional("emails", Strings, "the email addresses"),
	}},
	{Name: "calendar.events", Summary: "List the calendar's events", Dangerous: true, Params: []Param{from, until, limit}},
	{Name: "calendar.add", Summary: "Add an event to the calendar", Dangerous: true, Params: []Param{
		required("title", String, "the title"), from, until,
		optional("isAllDay", Boolean, "it lasts whole days"),
		optional("location", String, "the place"),
		optional("notes", String, "further text"),
	}},
	{Name: "reminders.list", Summary: "List the reminders", Dangerous: true, Params: []Param{
		{Name: "status", Type: String, Enum: []string{"incomplete", "completed", "all"}, Help: "which ones"}, limit,
	}},
	{Name: "reminders.add", Summary: "Add a reminder", Dangerous: true, Params: []Param{
		required("title", String, "the title"),
		optional("dueISO", String, "when it is due, as an ISO 8601 time"),
		optional("notes", String, "further text"),
		optional("listName", String, "the list to put it on"),
	}},
	{Name: "motion.activity", Summary: "List when the owner walked, ran, cycled or drove", Dangerous: true, Params: []Param{from, until, limit}},
	{Name: "motion.pedometer", Summary: "Count the steps", Dangerous: true, Params: []Param{from, until}},
	{Name: "health.summary", Summary: "Sum up the owner's health data", Dangerous: true, Params: []Param{optional("period", String, "the time to cover: today")}},
	{Name: "sms.search", Summary: "Search the text messages", Dangerous: true, Params: []Param{limit}},
	{Name: "callLog.search", Summary: "Search the calls", Dangerous: true, Params: []Param{limit}},
	{Name: "notifications.list", Summary: "List the notifications of all apps", Dangerous: true},
	{Name: "notifications.actions", Summary: "Open, dismiss or answer a notification", Params: []Param{
		optional("key", String, "the notification's key from notifications.list"),
		optional("action", String, "open, dismiss or reply"),
		optional("replyText", String, "the answer"),
	}},

	{Name: "chat.push", Summary: "Show a message as a notification, and speak it", Params: []Param{
		optional("text", String, "the message"), optional("speak", Boolean, "read it aloud"),
	}},
	{Name: "watch.status", Summary: "Say whether an Apple Watch is in reach"},
	{Name: "watch.notify", Summary: "Show a notification on an Apple Watch", Params: []Param{
		optional("title", String, "the title"), optional("body", String, "the text"),
	}},
	{Name: "tts.speak", Summary: "Speak a text, perhaps through a paid service", Dangerous: true, Params: []Param{optional("text", String, "what to say")}},
	{Name: "talk.ptt.start", Summary: "Start to listen", Dangerous: true},
	{Name: "talk.ptt.stop", Summary: "Stop listening, and give what was said", Dangerous: true},
	{Name: "talk.ptt.cancel", Summary: "Stop listening, and drop what was said"},
	{Name: "talk.ptt.once", Summary: "Listen to one utterance", Dangerous: true, deadline: time.Minute},

	{Name: "fs.listDir", Summary: "List the folders in a folder", Dangerous: true, Params: []Param{optional("path", String, "the absolute path")}},
	{Name: "dir.list", Summary: "List a folder", Dangerous: true, Params: []Param{fullPath}},
	{Name: "dir.fetch", Summary: "Read a folder as an archive, in base64", Dangerous: true, deadline: 2 * time.Minute, Params: []Param{fullPath}},
	{Name: "file.stat", Summary: "Get a file's type, size and time", Dangerous: true, Params: []Param{fullPath}},
	{Name: "file.fetch", Summary: "Read a file, in base64", Dangerous: true, Params: []Param{fullPath}},
	{Name: "file.write", Summary: "Write a file", Params: []Param{
		fullPath,
		optional("contentBase64", String, "the content in base64"),
		optional("overwrite", Boolean, "replace a file that is there"),
		optional("createParents", Boolean, "make the folders above it"),
	}},
	{Name: "file.create", Summary: "Write a new file"},
	{Name: "terminal.upload", Summary: "Store a file for a terminal"},

	{Name: "system.run.prepare", Summary: "Say what system.run would start, and start nothing", Dangerous: true, Params: []Param{
		required("command", Strings, "the program and its arguments"), optional("cwd", String, "the folder to run it in"),
	}},
	{Name: "ollama.models", Summary: "List the models of the node's Ollama"},
	{Name: "ollama.chat", Summary: "Ask a model of the node's Ollama", Dangerous: true, deadline: 2 * time.Minute, Params: []Param{
		optional("model", String, "a name from ollama.models"), optional("prompt", String, "the question"),
	}},
	{Name: "mcp.tools.call.v1", Summary: "Call a tool of one of the node's MCP servers", deadline: 2 * time.Minute},
	{Name: "browser.proxy", Summary: "Drive the node's browser"},
	{Name: "browser.proxy.upload.v1", Summary: "Give files to the node's browser"},
	{Name: "computer.act", Summary: "Move the pointer, and type"},
	{Name: "desktop.stream", Summary: "Share the desktop"},
	{Name: "mobile.ui.observe", Summary: "Read what the phone's screen shows", Dangerous: true},
	{Name: "mobile.ui.act", Summary: "Tap and type on the phone"},
	{Name: "workspace.memory", Summary: "Work on an OpenClaw agent's memory files"},
	{Name: "workspace.skills", Summary: "Read and install an OpenClaw agent's skills"},
}
