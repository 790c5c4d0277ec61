package placer

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"sync"
	"time"

	"github.com/snugvm/snug/internal/api"
	"github.com/snugvm/snug/internal/store/ledger"
)

// tokens knows callers by the hash of their secret. A secret is 128 random bits, so a fast hash is enough.
type tokens struct {
	ledger  *ledger.Ledger
	callers sync.Map // hash, as a string, to api.Caller
}

func loadTokens(l *ledger.Ledger) (*tokens, error) {
	stored, err := l.Tokens()
	t := &tokens{ledger: l}
	for _, token := range stored {
		t.callers.Store(string(token.Hash), describeToken(token).Caller)
	}
	return t, err
}

func hashSecret(secret string) []byte { return new(sha256.Sum256([]byte(secret)))[:] }

func newSecret() string { return "snug_" + rand.Text() }

func (t *tokens) authenticate(secret string) (api.Caller, bool) {
	found, _ := t.callers.Load(string(hashSecret(secret)))
	caller, ok := found.(api.Caller)
	return caller, ok
}

// lend returns a secret that is not stored, and so lasts only as long as this placer.
func (t *tokens) lend(caller api.Caller) string {
	secret := newSecret()
	t.callers.Store(string(hashSecret(secret)), caller)
	return secret
}

func (t *tokens) serve(server *api.Server) {
	api.WhoAmI.Serve(server, func(_ context.Context, caller api.Caller, _ *api.None) (api.Caller, error) { return caller, nil })
	api.CreateToken.Serve(server, t.create)
	api.ListTokens.Serve(server, t.list)
	api.RevokeToken.Serve(server, t.revoke)
}

func (t *tokens) create(_ context.Context, _ api.Caller, in *api.TokenInput) (api.NewToken, error) {
	secret := newSecret()
	hash := hashSecret(secret)
	stored := ledger.Token{ID: hex.EncodeToString(hash[:6]), Hash: hash, User: in.Body.User, Role: string(in.Body.Role), CreatedAt: time.Now()}
	if err := t.ledger.AddToken(stored); err != nil {
		return api.NewToken{}, err
	}
	token := describeToken(stored)
	t.callers.Store(string(hash), token.Caller)
	return api.NewToken{Token: token, Secret: secret}, nil
}

func (t *tokens) list(context.Context, api.Caller, *api.None) (api.Tokens, error) {
	stored, err := t.ledger.Tokens()
	list := api.Tokens{Tokens: make([]api.Token, len(stored))}
	for i, token := range stored {
		list.Tokens[i] = describeToken(token)
	}
	return list, err
}

func (t *tokens) revoke(_ context.Context, _ api.Caller, in *api.TokenPath) (api.Done, error) {
	stored, err := t.ledger.Tokens()
	if err != nil {
		return api.Done{}, err
	}
	i := slices.IndexFunc(stored, func(token ledger.Token) bool { return token.ID == in.ID })
	if i < 0 {
		// The ID is not repeated, in case a secret was given in its place.
		return api.Done{}, api.NotFound("no token has that ID")
	}
	t.callers.Delete(string(stored[i].Hash))
	return api.Done{}, t.ledger.DeleteToken(in.ID)
}

func describeToken(token ledger.Token) api.Token {
	return api.Token{ID: token.ID, Caller: api.Caller{User: token.User, Role: api.Role(token.Role)}, CreatedAt: token.CreatedAt}
}
