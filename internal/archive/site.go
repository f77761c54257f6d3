package archive

import (
	"context"
	"fmt"
	"slices"

	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
	"wfarchive/schema"
)

const siteKey = "site"

// ownSite is the site whose messages the archive holds. It is zero until one has been admitted.
type ownSite struct {
	// IDs has one for each stream that has come from the site.
	IDs      []string `json:"ids"`
	Database string   `json:"database"`
	Server   string   `json:"server"`
}

// KnowsSite reports whether a site has been admitted under its id.
func (a *Archive) KnowsSite(ctx context.Context, site *schema.Site) (bool, error) {
	own, err := LoadState[ownSite](ctx, a, siteKey)
	return slices.Contains(own.IDs, site.Id), err
}

// CheckSite halts if the archive is another site's.
func (a *Archive) CheckSite(ctx context.Context, site *schema.Site) error {
	own, err := LoadState[ownSite](ctx, a, siteKey)
	switch {
	case err != nil || slices.Contains(own.IDs, site.Id):
		return err
	case len(own.IDs) == 0:
		if expected, err := a.expectsAny(ctx, site.Samples); err != nil || !expected {
			return err
		}
	case own.Database != site.Database:
		return fault.OtherSitef("the archive holds the messages of the database %q, not of %q", own.Database, site.Database)
	case own.Server == site.Server:
		return nil
	}
	if found, err := a.holdsAny(ctx, site.Samples); err != nil || found {
		return err
	}
	return fault.OtherSitef("the archive holds another site's messages, and none of those that the database %q is known by", site.Database)
}

// expectsAny reports whether an archive with no site of its own, as an earlier release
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

func (a *Archive) holdsAny(ctx context.Context, samples []*schema.Sample) (found bool, err error) {
	var mids []int64
	senders := map[int64]uint64{}
	for _, sample := range samples {
		mids = append(mids, sample.Mid)
		senders[sample.Mid] = sample.Sender
	}
	err = clickhouse.EachWanted(ctx, a, mids, func(row clickhouse.Rows) error {
		body := new(schema.Body)
		err := row.Scan(&body.Mid, &body.Sender)
		found = found || schema.SampleOf(body).Sender == senders[body.Mid]
		return err
	}, "SELECT mid, sender FROM bodies WHERE mid IN wanted")
	return found, err
}

// AdoptSite makes a site the archive's own, with no check.
func (a *Archive) AdoptSite(ctx context.Context, site *schema.Site) error {
	own, err := LoadState[ownSite](ctx, a, siteKey)
	known := slices.Contains(own.IDs, site.Id)
	if err != nil || known && own.Database == site.Database && own.Server == site.Server {
		return err
	}
	if !known {
		own.IDs = append(own.IDs, site.Id)
	}
	own.Database, own.Server = site.Database, site.Server
	return a.SaveState(ctx, siteKey, own)
}
