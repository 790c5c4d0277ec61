package web

import (
	"crypto/rand"
	"crypto/sha256"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/snugvm/snug/internal/api"
)

const (
	sessionLife = 12 * time.Hour
	linkLife    = 15 * time.Minute
	// keysPerToken bounds the sessions of one token, and likewise its links. The oldest ends first.
	keysPerToken = 32
)

// session stands for a token, which so never reaches the browser.
type session struct {
	token  string
	ends   time.Time
	notice atomic.Pointer[notice]
}

// keyring holds sessions by the hash of their keys.
type keyring struct {
	life     time.Duration
	mutex    sync.Mutex
	sessions map[[sha256.Size]byte]*session
}

func newKeyring(life time.Duration) *keyring {
	return &keyring{life: life, sessions: map[[sha256.Size]byte]*session{}}
}

// add makes a key, which is found only with the prefix before it.
func (k *keyring) add(token, prefix string) (key string, ends time.Time) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	now := time.Now()
	var oldest *session
	held := 0
	for _, s := range k.sessions {
		if s.token == token {
			if held++; oldest == nil || s.ends.Before(oldest.ends) {
				oldest = s
			}
		}
	}
	maps.DeleteFunc(k.sessions, func(_ [sha256.Size]byte, s *session) bool {
		return now.After(s.ends) || s == oldest && held >= keysPerToken
	})
	key, ends = rand.Text(), now.Add(k.life)
	k.sessions[sha256.Sum256([]byte(prefix+key))] = &session{token: token, ends: ends}
	return key, ends
}

func (k *keyring) find(key string) *session { return k.look(key, false) }

// take is find, after which the key opens nothing.
func (k *keyring) take(key string) *session { return k.look(key, true) }

func (k *keyring) look(key string, remove bool) *session {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	hash := sha256.Sum256([]byte(key))
	s := k.sessions[hash]
	if remove {
		delete(k.sessions, hash)
	}
	if s == nil || time.Now().After(s.ends) {
		return nil
	}
	return s
}

// Link returns a link that signs one browser in with the token.
func (s *Site) Link(token string) api.SignInLink {
	key, ends := s.links.add(token, "")
	return api.SignInLink{Path: "/signin?link=" + key, ExpiresAt: ends}
}

// cookieName has the port in it, since a browser would otherwise keep one cookie for all the placers of a machine.
func cookieName(r *http.Request) string { return "snug" + (&url.URL{Host: r.Host}).Port() }

func sessionKey(r *http.Request) string {
	if cookie, err := r.Cookie(cookieName(r)); err == nil {
		return prefixOf(r) + cookie.Value
	}
	return ""
}

func setSessionKey(w http.ResponseWriter, r *http.Request, prefix, key string, life time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: cookieName(r), Value: key, Path: prefix + "/", MaxAge: int(life.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteStrictMode, Secure: r.TLS != nil,
	})
}

// ownPage matches the addresses that a browser cannot take for another site's.
var ownPage = regexp.MustCompile(`^/[a-z][\w./%?&=+~-]*$`)

func pageOrHome(address string) string {
	if ownPage.MatchString(address) && !strings.Contains(address, "..") {
		return address
	}
	return "/"
}

func (s *Site) askToSignIn(w http.ResponseWriter, r *http.Request) {
	address := "/signin"
	if next := pageOrHome(r.URL.RequestURI()); next != "/" && r.Method == http.MethodGet {
		address += "?next=" + url.QueryEscape(next)
	}
	http.Redirect(w, r, address, http.StatusSeeOther)
}

func (s *Site) openSignIn(w http.ResponseWriter, r *http.Request) {
	key := r.FormValue("link")
	switch link := s.links.take(key); {
	case link != nil:
		s.begin(w, r, link.token)
	case key == "":
		s.showSignIn(w, r, http.StatusOK, nil)
	case s.sessions.find(sessionKey(r)) != nil:
		http.Redirect(w, r, prefixOf(r)+"/", http.StatusSeeOther)
	default:
		s.showSignIn(w, r, http.StatusForbidden, &notice{Text: "That link has been used, or has expired.", Failed: true})
	}
}

func (s *Site) signIn(w http.ResponseWriter, r *http.Request) {
	s.begin(w, r, strings.TrimSpace(r.PostFormValue("token")))
}

func (s *Site) begin(w http.ResponseWriter, r *http.Request, token string) {
	if _, err := s.whose(r.Context(), token); err != nil {
		s.showSignIn(w, r, http.StatusForbidden, &notice{Text: "That token is wrong, or has been revoked.", Failed: true})
		return
	}
	s.sessions.take(sessionKey(r))
	prefix := newPrefix(r)
	key, _ := s.sessions.add(token, prefix)
	setSessionKey(w, r, prefix, key, sessionLife)
	http.Redirect(w, r, prefix+pageOrHome(r.FormValue("next")), http.StatusSeeOther)
}

func (s *Site) showSignIn(w http.ResponseWriter, r *http.Request, status int, why *notice) {
	s.render(w, r, status, page{template: "signin", Title: "Sign in", Notice: why, Data: pageOrHome(r.FormValue("next"))})
}

func (s *Site) signOut(w http.ResponseWriter, r *http.Request) {
	s.sessions.take(sessionKey(r))
	setSessionKey(w, r, prefixOf(r), "", -time.Second)
	http.Redirect(w, r, "/signin", http.StatusSeeOther)
}
