package commands

// OpenClawAgent is the agent under whose rules an OpenClaw node runs programs, unless the
// caller names another. Those nodes move the rules of the agent "default" there.
const OpenClawAgent = "main"
