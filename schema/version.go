package schema

import "time"

// A version orders the changes of one row. From the lowest up:
//
//	imported   rows from the original archiver
//	saved      rows known only from the image in their delete
//	each epoch its copied rows, then its log
//
// An epoch is one unbroken reading of one server's log. In it, a change's
// version is the epoch's start plus the change's byte offset in the log.
const (
	ImportedVersion = 0
	// LastSavedVersion is the highest that SavedVersion gives.
	LastSavedVersion = 1 << (32 + savedRowBits)
	// CopyVersions is the room that a copy takes, to rank duplicate bodies.
	CopyVersions = 1 << 10

	// The clock outruns any log that grows by less than 4 GB a second.
	epochClockShift = 22
	// More than ingest can have published beyond its checkpoint in that time.
	epochMargin  = 1 << 32
	savedRowBits = 26
)

// NextEpoch returns a version above every version of earlier epochs, whether
// or not the last of them is still known.
func NextEpoch(last uint64, sourceClock time.Time) uint64 {
	return max(last+epochMargin, uint64(max(sourceClock.UnixMilli()-midEpochMillis, 0))<<epochClockShift)
}

// SavedVersion ranks rows whose place in the log is unknown as Wildfire does:
// the latest _dt wins, then the highest id.
func SavedVersion(age *Age) uint64 {
	return 1 + (uint64(uint32(age.Written))<<savedRowBits | uint64(age.Row)&(1<<savedRowBits-1))
}

// VersionRange holds the versions from First to Last, both included.
type VersionRange struct{ First, Last uint64 }
