package api

import "time"

// Routes for access.
var (
	WhoAmI      = get[None, Caller]("/me", Viewer, "Say whose token this is")
	CreateToken = post[TokenInput, NewToken]("/tokens", Operator, "Make a token")
	ListTokens  = get[None, Tokens]("/tokens", Operator, "List tokens, without their secrets")
	RevokeToken = post[TokenPath, Done]("/tokens/{id}/revoke", Operator, "Revoke a token")
)

// TokenInput is the input of [CreateToken].
type TokenInput struct{ Body TokenRequest }

// TokenRequest says whom a token is for.
type TokenRequest struct {
	User string `json:"user" pattern:"^[A-Za-z0-9_][A-Za-z0-9_.@-]{0,63}$" patternDescription:"up to 64 letters, digits and _ . @ -"`
	Role Role   `json:"role" enum:"viewer,user,operator"`
}

// Token describes a token, but does not hold its secret.
type Token struct {
	ID string `json:"id"`
	Caller
	CreatedAt time.Time `json:"created_at"`
}

// NewToken is a token with its secret, which is shown only this once.
type NewToken struct {
	Token
	Secret string `json:"secret"`
}

// Tokens is a list of tokens.
type Tokens struct {
	Tokens []Token `json:"tokens"`
}

// TokenPath names a token.
type TokenPath struct {
	ID string `path:"id"`
}
