package sink

import (
	"context"

	"wfarchive/internal/archive"
	"wfarchive/internal/stream"
	"wfarchive/schema"
)

// siteGate keeps another site's events out of an archive. Ingest opens every
// session with a mark, so the gate sees a site before any of its events.
type siteGate struct {
	archive *archive.Archive
	// recognise, if set, must also pass a site that is new to the archive.
	recognise func(context.Context, *schema.Mark) error
	// passed is the last mark that was checked.
	passed *schema.Mark
}

// openSiteGate checks a stream as it stands, which vouches for all earlier marks in it.
// It comes before the ledgers are exchanged.
func openSiteGate(ctx context.Context, into *archive.Archive, from stream.Reader, recognise func(context.Context, *schema.Mark) error) (*siteGate, error) {
	last, err := from.LastMark(ctx)
	if err != nil {
		return nil, err
	}
	gate := &siteGate{archive: into, recognise: recognise}
	return gate, gate.pass(ctx, last)
}

func (g *siteGate) pass(ctx context.Context, mark *schema.Mark) error {
	site, last := mark.GetSite(), g.passed.GetSite()
	if site == nil || mark.Version <= g.passed.GetVersion() || site.Id == last.GetId() && site.SamePlace(last) {
		return nil
	}
	known, err := g.archive.KnowsSite(ctx, site)
	if err == nil && !known && g.recognise != nil {
		err = g.recognise(ctx, mark)
	}
	if err != nil {
		return err
	}
	if err := g.archive.CheckSite(ctx, site); err != nil {
		return err
	}
	if err := g.archive.AdoptSite(ctx, site); err != nil {
		return err
	}
	g.passed = mark
	return nil
}
