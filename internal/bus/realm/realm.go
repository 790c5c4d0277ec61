// Package realm makes the credentials and the server configuration of one
// installation's NATS. Servers trust a signing key rather than a list of users,
// so a new monitor needs no change on any server.
package realm

import (
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"

	"github.com/snugvm/snug/internal/bus"
)

// Issuer signs daemons' credentials.
type Issuer struct{ account nkeys.KeyPair }

// ParseIssuer reads the seed that [Issuer.Seed] returned.
func ParseIssuer(seed []byte) (*Issuer, error) {
	account, err := nkeys.ParseDecoratedNKey(seed)
	return &Issuer{account}, err
}

// Seed returns the issuer's secret.
func (i *Issuer) Seed() ([]byte, error) { return i.account.Seed() }

// Issue returns the contents of a NATS credentials file that lets its holder be the named daemon, and no more.
func (i *Issuer) Issue(name string) ([]byte, error) {
	user, err := newKey(nkeys.PrefixByteUser)
	if err != nil {
		return nil, err
	}
	claims := jwt.NewUserClaims(user.public)
	claims.Name = name
	claims.Pub.Allow, claims.Sub.Allow = bus.Permissions(name)
	// Training is the slowest thing that anyone answers.
	claims.Resp = &jwt.ResponsePermission{MaxMsgs: 1, Expires: 3 * time.Hour}
	signed, err := claims.Encode(i.account)
	seed, seedErr := user.Seed()
	if err = errors.Join(err, seedErr); err != nil {
		return nil, fmt.Errorf("sign the credentials of %s: %w", name, err)
	}
	return jwt.FormatUserConfig(signed, seed)
}

// Realm is a new installation's roots of trust.
type Realm struct {
	Issuer
	Authority *Authority

	operator, system, workload signedKey
	routeSecret                string
}

type signedKey struct {
	nkeys.KeyPair
	public, signed string
}

func newKey(kind nkeys.PrefixByte) (key signedKey, err error) {
	if key.KeyPair, err = nkeys.CreatePair(kind); err == nil {
		key.public, err = key.PublicKey()
	}
	return key, err
}

// New makes a realm from fresh random keys.
func New() (*Realm, error) {
	r := &Realm{routeSecret: rand.Text()}
	var errs [4]error
	r.Authority, errs[0] = newAuthority()
	r.operator, errs[1] = newKey(nkeys.PrefixByteOperator)
	r.system, errs[2] = newKey(nkeys.PrefixByteAccount)
	r.workload, errs[3] = newKey(nkeys.PrefixByteAccount)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	r.account = r.workload

	operator, system, workload := jwt.NewOperatorClaims(r.operator.public), jwt.NewAccountClaims(r.system.public), jwt.NewAccountClaims(r.workload.public)
	operator.Name, system.Name, workload.Name = "snug", "system", "snug"
	operator.SystemAccount = r.system.public
	workload.Limits.JetStreamLimits = jwt.JetStreamLimits{DiskStorage: jwt.NoLimit, Streams: jwt.NoLimit, Consumer: jwt.NoLimit, MaxAckPending: jwt.NoLimit}
	r.operator.signed, errs[0] = operator.Encode(r.operator)
	r.system.signed, errs[1] = system.Encode(r.operator)
	r.workload.signed, errs[2] = workload.Encode(r.operator)
	return r, errors.Join(errs[:]...)
}
