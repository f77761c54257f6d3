package archive

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
)

const (
	// The margin for the audit log, the ledger and writes under way is a twentieth of the disk, within these bounds.
	minMargin, maxMargin = 16 << 20, 2 << 30
	// A writer measures again before it could have used up the space at fastestWrite bytes a second.
	fastestWrite       = 200 << 20
	maxMeasureInterval = 10 * time.Second
	minMeasureInterval = 100 * time.Millisecond
	measureTimeout     = 3 * time.Second
)

// MoreSpace is the remedy for a disk that is filling.
const MoreSpace = "free some space or enlarge the disk, shorten retention with `wfarchive retention set`, or set WFARCHIVE_COLD_URL; " +
	"archiving goes on by itself whenever there is room"

// Space is one server's local disk, in bytes.
type Space struct {
	// Server is empty unless the archive is on a cluster.
	Server string `json:"server,omitempty"`
	Total  int64  `json:"totalBytes"`
	Free   int64  `json:"freeBytes"`
	// Reserve is the free space at which archiving stops.
	Reserve int64 `json:"reserveBytes"`
	// Borrowed is what merges and the parts that they replaced will soon give back.
	Borrowed int64 `json:"-"`
}

// Full reports whether the disk is at its reserve.
func (s Space) Full() bool { return s.Free <= s.Reserve }

// Disk names the disk in a sentence.
func (s Space) Disk() string {
	if s.Server == "" {
		return "the archive's disk"
	}
	return "the disk of " + s.Server
}

// Gigabytes shows a size.
func Gigabytes(bytes int64) string { return fmt.Sprintf("%.2f GB", float64(bytes)/1e9) }

// room is what a writer last learned of the disks.
type room struct {
	// fixedReserve, unless 0, replaces the reserve that follows from the tables.
	fixedReserve int64

	mu    sync.Mutex
	until time.Time
}

// FixReserve sets the free bytes at which archiving stops. Call it before any other use.
func (a *Archive) FixReserve(bytes int64) { a.room.fixedReserve = bytes }

// Space measures each server's disk. It leaves out a server that keeps its tables in object storage.
func (a *Archive) Space(ctx context.Context) (all []Space, err error) {
	err = a.EachServer(ctx, func(name string, conn *clickhouse.Client) error {
		s := Space{Server: name}
		var largestPart int64
		// Timelines never move, so their disks are where every insert lands.
		err := conn.QueryRow(clickhouse.Polling(ctx), `WITH
				(SELECT groupArrayArray(data_paths) FROM system.tables WHERE database = currentDatabase() AND name = ?) AS paths,
				(SELECT (groupArray(name), sum(total_space), sum(free_space), sum(free_space - least(unreserved_space, free_space)))
					FROM system.disks WHERE NOT is_remote AND arrayExists(p -> startsWith(p, path), paths)) AS disks
			SELECT toInt64(disks.2), toInt64(disks.3), toInt64(disks.4 + sumIf(bytes_on_disk, NOT active)), toInt64(maxIf(bytes_on_disk, active))
			FROM system.parts WHERE database = currentDatabase() AND has(disks.1, disk_name)`,
			a.Local("timelines")).Scan(&s.Total, &s.Free, &s.Borrowed, &largestPart)
		if err != nil || s.Total == 0 {
			return err
		}
		s.Reserve = cmp.Or(a.room.fixedReserve, reserveFor(s, largestPart))
		all = append(all, s)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("measure the disk: %w", err)
	}
	return all, nil
}

// reserveFor leaves room to remove rows from the largest part, which ClickHouse rewrites
// only with a tenth more than its size free. That can wait for borrowed space; the margin cannot.
func reserveFor(s Space, largestPart int64) int64 {
	margin := min(max(s.Total/20, minMargin), maxMargin)
	return margin + max(largestPart+largestPart/10-s.Borrowed, 0)
}

// checkRoom returns a halt while any disk is at its reserve.
func (a *Archive) checkRoom(ctx context.Context) error {
	a.room.mu.Lock()
	defer a.room.mu.Unlock()
	if time.Now().Before(a.room.until) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, measureTimeout)
	defer cancel()
	// Health reports a disk that cannot be measured, as for want of a grant. Archiving goes on.
	all, _ := a.Space(ctx)
	safeFor := maxMeasureInterval
	for _, s := range all {
		if s.Full() {
			return fault.DiskFull.Haltf(MoreSpace, "%s is at its reserve", s.Disk())
		}
		seconds := float64(s.Free-s.Reserve) / fastestWrite
		safeFor = min(safeFor, time.Duration(min(seconds, maxMeasureInterval.Seconds())*float64(time.Second)))
	}
	a.room.until = time.Now().Add(max(safeFor, minMeasureInterval))
	return nil
}
