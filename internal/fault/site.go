package fault

import "errors"

// OtherSitef builds the halt that keeps two sites' messages apart.
func OtherSitef(cause string, args ...any) *Halt {
	return OtherSite.Haltf("give each site its own stream and archive, and check the source, stream and ClickHouse URLs; "+
		"if the site has really moved, run `wfarchive source accept`", cause, args...)
}

// IsOtherSite reports whether err is that halt.
func IsOtherSite(err error) bool {
	halt, ok := errors.AsType[*Halt](err)
	return ok && halt.Code == OtherSite
}
