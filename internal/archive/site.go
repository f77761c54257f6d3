package archive

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
	"wfarchive/schema"
)

const siteKey = "site"

// home is the site whose messages the archive holds.
type home struct {
	// IDs has one for each stream that has come from the site.
	IDs      []string `json:"ids"`
	Database string   `json:"database"`
	Server   string   `json:"server"`
}

// home is zero until a site has been admitted.
func (a *Archive) home(ctx context.Context) (h home, err error) {
	value, err := a.State(ctx, siteKey)
	if err != nil || len(value) == 0 {
		return h, err
	}
	return h, json.Unmarshal(value, &h)
}

// KnowsSite reports whether a site has been admitted under its id.
func (a *Archive) KnowsSite(ctx context.Context, site *schema.Site) (bool, error) {
	h, err := a.home(ctx)
	return slices.Contains(h.IDs, site.Id), err
}

// CheckSite halts if the archive is another site's.
func (a *Archive) CheckSite(ctx context.Context, site *schema.Site) error {
	h, err := a.home(ctx)
	switch {
	case err != nil || slices.Contains(h.IDs, site.Id):
		return err
	case len(h.IDs) == 0:
		if expected, err := a.expectsAny(ctx, site.Samples); err != nil || !expected {
			return err
		}
	case h.Database != site.Database:
		return fault.OtherSitef("the archive holds the messages of the database %q, not of %q", h.Database, site.Database)
	case h.Server == site.Server:
		return nil
	}
	if held, err := a.holdsAny(ctx, site.Samples); err != nil || held {
		return err
	}
	return fault.OtherSitef("the archive holds another site's messages, and none of those that the database %q is known by", site.Database)
}

// expectsAny reports whether an archive with no home, as an earlier release
// left it, has messages from a source and would hold some sample if it were this one.
func (a *Archive) expectsAny(ctx context.Context, samples []*schema.Sample) (bool, error) {
	var newest int64
	if err := a.QueryRow(ctx, "SELECT max(mid) FROM bodies WHERE version != ?", schema.ImportedVersion).Scan(&newest); err != nil {
		return false, fmt.Errorf("find the newest archived message: %w", err)
	}
	progress, err := a.Progress(ctx)
	if err != nil || newest == 0 {
		return false, err
	}
	readThrough := Slowest(progress).ReadThrough
	return slices.ContainsFunc(samples, func(sample *schema.Sample) bool {
		return sample.Mid <= newest || schema.MidTime(sample.Mid).UnixMilli() < readThrough
	}), nil
}

func (a *Archive) holdsAny(ctx context.Context, samples []*schema.Sample) (held bool, err error) {
	var mids []int64
	senders := map[int64]uint64{}
	for _, sample := range samples {
		mids, senders[sample.Mid] = append(mids, sample.Mid), sample.Sender
	}
	err = clickhouse.EachWanted(ctx, a, mids, func(row clickhouse.Rows) error {
		body := new(schema.Body)
		err := row.Scan(&body.Mid, &body.Sender)
		held = held || schema.SampleOf(body).Sender == senders[body.Mid]
		return err
	}, "SELECT mid, sender FROM bodies WHERE mid IN wanted")
	return held, err
}

// AdoptSite makes a site the archive's own, with no check.
func (a *Archive) AdoptSite(ctx context.Context, site *schema.Site) error {
	h, err := a.home(ctx)
	known := slices.Contains(h.IDs, site.Id)
	if err != nil || known && h.Database == site.Database && h.Server == site.Server {
		return err
	}
	if !known {
		h.IDs = append(h.IDs, site.Id)
	}
	h.Database, h.Server = site.Database, site.Server
	value, err := json.Marshal(h)
	if err != nil {
		return err
	}
	return a.SetState(ctx, siteKey, value)
}
