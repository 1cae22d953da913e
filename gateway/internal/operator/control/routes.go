package control

import (
	"net/http"
	"strings"

	"github.com/nodegate/nodegate/gateway/control/api"
	"github.com/nodegate/nodegate/gateway/internal/fault"
)

// ServeUnrouted answers a request that no route takes, with the one that was
// probably meant. It needs no caller, since the operations' names are public.
func (c *Control) ServeUnrouted(w http.ResponseWriter, r *http.Request) {
	name := strings.Trim(strings.TrimPrefix(r.URL.Path, "/api/"), "/")
	name = strings.ReplaceAll(name, "/", ".")
	_, known := c.operations[name]
	switch {
	case !known:
		failure := fault.Invalid(`there is nothing at %.100q: an operation is "POST /api/<operation>", such as "POST /api/status"`, r.URL.Path)
		refuse(w, http.StatusNotFound, failure)
	case r.URL.Path == "/api/"+name:
		RefuseMethod(w, r, http.MethodPost)
	default:
		refuse(w, http.StatusNotFound, fault.Invalid(`there is nothing at %.100q: use "POST /api/%s"`, r.URL.Path, name))
	}
}

// RefuseMethod answers a request whose path takes only another method.
func RefuseMethod(w http.ResponseWriter, r *http.Request, allowed string) {
	w.Header().Set("Allow", allowed)
	failure := fault.Invalid("%.100q takes %s, not %.20s (with curl: -X %[2]s)", r.URL.Path, allowed, r.Method)
	refuse(w, http.StatusMethodNotAllowed, failure)
}

func refuse(w http.ResponseWriter, status int, failure *fault.Error) {
	_ = writeResult(w, status, api.Failure{Error: WireError(failure)}, false) // There is nobody left to tell.
}
