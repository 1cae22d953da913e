package api

// ListCallable is for a caller that may invoke but not list. It gives the nodes on which
// it may invoke something, and of each only its id, its name, whether it is connected,
// those commands, and the tags that the caller's patterns name.
const ListCallable Operation[None, Nodes] = "nodes.callable"
