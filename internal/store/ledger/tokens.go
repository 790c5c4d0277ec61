package ledger

import (
	"time"

	bolt "go.etcd.io/bbolt"
)

// Token is a credential as it is kept: by the SHA-256 of its secret, never the secret itself.
type Token struct {
	ID        string    `json:"id"`
	Hash      []byte    `json:"hash"`
	User      string    `json:"user"`
	Role      string    `json:"role"`
	CreatedAt time.Time `json:"created_at"`
}

// Tokens returns every token, by ID.
func (l *Ledger) Tokens() (tokens []Token, err error) {
	err = l.View(func(tx *bolt.Tx) error {
		return each(tx.Bucket(tokensBucket), func(token Token) { tokens = append(tokens, token) })
	})
	return tokens, err
}

// AddToken stores a token.
func (l *Ledger) AddToken(token Token) error {
	return l.Update(func(tx *bolt.Tx) error { return put(tx.Bucket(tokensBucket), []byte(token.ID), token) })
}

// DeleteToken removes a token.
func (l *Ledger) DeleteToken(id string) error {
	return l.Update(func(tx *bolt.Tx) error { return tx.Bucket(tokensBucket).Delete([]byte(id)) })
}
