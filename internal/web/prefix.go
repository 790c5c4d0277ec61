package web

import (
	"context"
	"crypto/rand"
	"net/http"
	"regexp"
	"strings"
)

// A browser sends a cookie to every port of its host, and so to other users' servers. A session therefore lives
// under a path prefix that they cannot guess, and its cookie is sent nowhere else. Handlers and templates
// know nothing of this: the prefix is taken off each request, and put on each redirect and link.
var prefixPattern = regexp.MustCompile(`^(/s/[A-Z2-7]+)/`)

// newPrefix returns none where another server would need a certificate for the name to be sent the cookie.
// Browsers send even a Secure one to loopback without TLS, and give no server name for an IP address.
func newPrefix(r *http.Request) string {
	if r.TLS != nil && r.TLS.ServerName != "" && !strings.EqualFold(r.TLS.ServerName, "localhost") {
		return ""
	}
	return "/s/" + rand.Text()
}

type prefixKey struct{}

// prefixOf returns the prefix that the request came with, if any.
func prefixOf(r *http.Request) string {
	prefix, _ := r.Context().Value(prefixKey{}).(string)
	return prefix
}

func serveUnder(prefix string, handler http.Handler, w http.ResponseWriter, r *http.Request) {
	http.StripPrefix(prefix, handler).ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), prefixKey{}, prefix)))
}

// linkUnder puts a page's links and forms under the prefix. Users' text cannot match, as its quotes are escaped.
func linkUnder(prefix string, drawn []byte) string {
	return strings.NewReplacer(`href="/`, `href="`+prefix+"/", `action="/`, `action="`+prefix+"/").Replace(string(drawn))
}

func (v *visit) redirect(address string) {
	http.Redirect(v.w, v.Request, prefixOf(v.Request)+address, http.StatusSeeOther)
}
