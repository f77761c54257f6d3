package monitor

import (
	"context"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	"wfarchive/internal/archive"
	"wfarchive/internal/disk"
	"wfarchive/internal/fault"
)

func (m *Monitor) readDisks(ctx context.Context) ([]disk.Outlook, error) {
	return disk.Outlooks(ctx, m.Archive)
}

func (r *readings) diskTroubles() (troubles []fault.Trouble) {
	if r.disks.err != nil {
		return check{subject: "the free disk space"}.troubles(answer[[]fault.Trouble]{err: r.disks.err})
	}
	for _, outlook := range r.disks.value {
		if trouble := outlook.Trouble(); trouble != nil {
			troubles = append(troubles, *trouble)
		}
	}
	return troubles
}

func (out exporter) disk(d disk.Outlook) {
	server := prometheus.Labels{"server": d.Server}
	export(out, "wfarchive_disk_size_bytes", "The size of ClickHouse's disk.", &d.Total, server)
	export(out, "wfarchive_disk_free_bytes", "Free space on ClickHouse's disk.", &d.Free, server)
	export(out, "wfarchive_disk_reserve_bytes", "The free space at which archiving stops.", &d.Reserve, server)
	export(out, "wfarchive_disk_days_left", "Days until the disk reaches its reserve. Absent unless it is filling.", d.DaysLeft, server)
}

func describeDisk(d disk.Outlook) string {
	text := fmt.Sprintf("%s free, reserve %s", archive.Gigabytes(d.Free), archive.Gigabytes(d.Reserve))
	if d.DaysLeft != nil {
		text += fmt.Sprintf(", %.0f days left", *d.DaysLeft)
	}
	if d.Server != "" {
		text += ", on " + d.Server
	}
	return text
}
