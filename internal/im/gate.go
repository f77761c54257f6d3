package im

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"sync/atomic"

	"golang.org/x/time/rate"

	"wfarchive/internal/localcache"
)

// Only invalid codes are counted, because apps send a fresh valid one with each request.
const (
	nodeInvalidRate, nodeInvalidBurst       = 50, 500
	addressInvalidRate, addressInvalidBurst = 2, 50
	// An address may go past its own allowance while the node has more than this
	// left, so that one faulty app does not shut out a whole office.
	nodeReserve  = nodeInvalidBurst / 2
	maxAddresses = 100_000
	// One IPv6 host commands a whole network of this size.
	hostPrefixBits = 64
)

// ErrShed means that a code was not looked up, since too many before it were invalid.
var ErrShed = errors.New("too many invalid authCodes")

// gate keeps invalid codes from using up the rate limit that all of the IM
// server's admin callers share.
type gate struct {
	node    *rate.Limiter
	origins *localcache.Cache[netip.Addr, *origin]
	// turns bounds the look-ups that were let through and are not yet counted.
	turns chan struct{}
}

type origin struct {
	invalid *rate.Limiter
	// proven means that its last code was valid, which lets it pass during others' flood.
	proven atomic.Bool
}

func newGate() *gate {
	return &gate{
		node:    rate.NewLimiter(nodeInvalidRate, nodeInvalidBurst),
		origins: localcache.New[netip.Addr](localcache.Options[*origin]{Max: maxAddresses}),
		turns:   make(chan struct{}, maxConnections),
	}
}

func (g *gate) origin(address netip.Addr) *origin {
	if address = address.Unmap(); address.Is6() {
		address = netip.PrefixFrom(address, hostPrefixBits).Masked().Addr()
	}
	return g.origins.GetOrMake(address, func() *origin {
		return &origin{invalid: rate.NewLimiter(addressInvalidRate, addressInvalidBurst)}
	})
}

// pass runs a look-up, unless its address or this node has spent its allowance.
func (g *gate) pass(ctx context.Context, address netip.Addr, lookUp func() (string, error)) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	select {
	case g.turns <- struct{}{}:
		defer func() { <-g.turns }()
	case <-ctx.Done():
		return "", &Error{Path: userPath, Cause: ctx.Err()}
	}
	from := g.origin(address)
	spent, left := from.invalid.Tokens() < 1, g.node.Tokens()
	if spent && left < nodeReserve || !from.proven.Load() && left < 1 {
		return "", ErrShed
	}
	user, err := lookUp()
	// An outage is nobody's fault, but some malformed codes make Wildfire answer 500.
	if failure, ok := errors.AsType[*Error](err); ok && failure.Status != http.StatusInternalServerError {
		return "", err
	}
	if from.proven.Store(user != ""); user == "" {
		g.node.Reserve()
		if !spent {
			from.invalid.Reserve()
		}
	}
	return user, err
}
