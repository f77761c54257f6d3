package schema

import (
	"cmp"
	"strings"

	"wfarchive/schema/wildfire"
)

// Wildfire accepts a message to the target "", and a bad import can leave a mid
// that is zero or negative. Such rows are odd: they are stored like any other,
// auditors find their messages, and no user is shown them.

// Nobody stands for an empty id in an odd timeline row, since an empty user means
// a super group. It is longer than any id in Wildfire, so nobody can sign in as it.
const Nobody = "(nobody: the source left this id empty, and so no user reads the row)"

// keepOdd makes an odd row storable, and leaves any other as it is.
func (d *Delivery) keepOdd() {
	if d.SuperGroup && !d.Resolved() || !d.SuperGroup && d.User == "" {
		d.User, d.SuperGroup = Nobody, false
	}
	if d.Mid <= 0 {
		// It must not wait for its body, because the waiting rows of mid 0 are deletes.
		d.ShownTarget = cmp.Or(d.ShownTarget, Nobody)
	}
}

// Odd reports whether the row has an impossible mid or an empty id.
func (d *Delivery) Odd() bool {
	return d.Mid <= 0 || d.User == Nobody || d.ConvType == wildfire.Private && strings.HasPrefix(d.ConvTarget, wildfire.PairSeparator)
}
