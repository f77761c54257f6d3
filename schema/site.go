package schema

import "github.com/cespare/xxhash/v2"

// SampleOf names a message by what no edit or recall changes.
func SampleOf(body *Body) *Sample {
	return &Sample{Mid: body.Mid, Sender: xxhash.Sum64String(body.Sender)}
}

// SamePlace reports whether both are one database on one server.
func (s *Site) SamePlace(other *Site) bool {
	return s.GetDatabase() == other.GetDatabase() && s.GetServer() == other.GetServer()
}
