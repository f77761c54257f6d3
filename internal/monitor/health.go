package monitor

import "wfarchive/internal/web"

// Health is the snapshot as the probes and the admin API take it.
func (m *Monitor) Health() web.Health {
	s := m.Snapshot()
	return web.Health{Troubles: s.Troubles, Running: s.Running, LagMillis: s.SyncLag(), Detail: s}
}
