package schema

import "cmp"

// MidScan is the range of mids that is still to be read, and the direction to read it in.
type MidScan struct {
	MidRange
	Descending bool
}

// First returns the mid at which reading starts.
func (c MidScan) First() int64 {
	if c.Descending {
		return c.To - 1
	}
	return c.From
}

// Compare is negative if a is read before b.
func (c MidScan) Compare(a, b int64) int {
	if c.Descending {
		return cmp.Compare(b, a)
	}
	return cmp.Compare(a, b)
}

// Before returns the part that is read before mid.
func (c MidScan) Before(mid int64) MidRange {
	if c.Descending {
		return MidRange{From: mid + 1, To: c.To}
	}
	return MidRange{From: c.From, To: mid}
}

// Through returns the part that is read up to and including mid.
func (c MidScan) Through(mid int64) MidRange { return c.Before(mid).Join(OnlyMid(mid)) }

// After returns what is left once a leading part has been read.
func (c MidScan) After(read MidRange) MidScan {
	if c.Descending {
		c.To = read.From
	} else {
		c.From = read.To
	}
	return c
}

// Past returns what is read after mid, which may be any number.
func (c MidScan) Past(mid int64) MidScan {
	switch {
	case c.Descending:
		c.To = min(c.To, mid)
	case mid >= c.To:
		c.From = c.To
	default:
		c.From = max(c.From, mid+1)
	}
	return c
}

// Order is the direction in SQL, to follow a column's name.
func (c MidScan) Order() string {
	if c.Descending {
		return " DESC"
	}
	return " ASC"
}
