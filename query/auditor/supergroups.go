package auditor

import (
	"context"
	"fmt"
	"math"
	"strings"

	"wfarchive/internal/clickhouse"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// superGroupRows gives alternatives, each starting with OR, for the timeline
// rows that the user shared with a super group. Wildfire keeps no record of who
// got those, so membership stands in: what the IM server says now, and the time
// between the user's first and last message there.
func (s *Selection) superGroupRows(ctx context.Context) (string, error) {
	if hints, err := s.reader.Archive.ContentHints(ctx); err != nil || !hints.SuperGroups {
		return "", err
	}
	var sql strings.Builder
	add := func(group string, first, last int64) {
		fmt.Fprintf(&sql, " OR user_id = '' AND conv_type = %d AND conv_target = %s AND mid BETWEEN %d AND %d AND NOT directed",
			wildfire.Group, clickhouse.Text(group), first, last)
	}
	spoken := fmt.Sprintf(`SELECT conv_target, min(mid), max(mid) FROM bodies
		WHERE conv IN (SELECT conv FROM timelines WHERE user_id = '') AND sender = %s AND conv_type = %d GROUP BY conv_target`,
		clickhouse.Text(s.user), wildfire.Group)
	err := s.reader.each(ctx, spoken, nil, func(row clickhouse.Rows) error {
		var group string
		var first, last int64
		err := row.Scan(&group, &first, &last)
		add(group, first, last)
		return err
	})
	if err != nil {
		return "", err
	}
	if s.reader.IM == nil {
		s.Notes = append(s.Notes, "Super groups count only between this user's first and last message in each. "+
			"Set WFARCHIVE_IM_ADMIN_URL and WFARCHIVE_IM_SECRET to add those they are in now.")
		return sql.String(), nil
	}
	s.Notes = append(s.Notes, "A super group that this user has left counts only between their first and last message in it.")
	groups, err := s.currentSuperGroups(ctx)
	if err != nil {
		return "", err
	}
	for _, group := range groups {
		standing, err := s.reader.IM.Standing(ctx, group, s.user)
		if err != nil {
			return "", err
		}
		if standing.Member {
			add(group, schema.FirstMid(standing.Since), math.MaxInt64)
		}
	}
	return sql.String(), nil
}

// currentSuperGroups spares the IM server a question about each ordinary group.
func (s *Selection) currentSuperGroups(ctx context.Context) (super []string, err error) {
	groups, err := s.reader.IM.Groups(ctx, s.user)
	if err != nil || len(groups) == 0 {
		return nil, err
	}
	query := fmt.Sprintf("SELECT DISTINCT conv_target FROM timelines WHERE user_id = '' AND conv_type = %d AND conv_target IN %s",
		wildfire.Group, clickhouse.List(groups, clickhouse.Text))
	err = s.reader.each(ctx, query, nil, func(row clickhouse.Rows) error {
		super = append(super, "")
		return row.Scan(&super[len(super)-1])
	})
	return super, err
}
