// Package site keeps a source, a stream and an archive to one site, and moves them to another.
package site

import (
	"context"
	"errors"

	"wfarchive/ingest"
	"wfarchive/internal/archive"
	"wfarchive/internal/stream"
	"wfarchive/internal/stream/relay"
	"wfarchive/schema"
)

// Check halts unless the source, the stream and the archive are one site's. Any may be nil.
func Check(ctx context.Context, source ingest.Source, from stream.Reader, into *archive.Archive) (err error) {
	var mark *schema.Mark
	if from != nil {
		if mark, err = from.LastMark(ctx); err != nil {
			return err
		}
	}
	if into != nil && mark.GetSite() != nil {
		if err := into.CheckSite(ctx, mark.Site); err != nil {
			return err
		}
	}
	if source == nil {
		return nil
	}
	recognised, err := ingest.Recognise(ctx, source, mark)
	// A stream whose samples tie the source to the archive decides the matter.
	if err != nil || into == nil || len(recognised.GetSamples()) > 0 {
		return err
	}
	progress, err := into.Progress(ctx)
	if err != nil {
		return err
	}
	site, err := ingest.DescribeSite(ctx, source, archive.Slowest(progress).ReadThrough)
	if err != nil {
		return err
	}
	return into.CheckSite(ctx, site)
}

// Move is the operator's word that a site has moved. The stream takes the source as its
// site, and the archive takes the stream's, as far as this machine has each.
type Move struct {
	// Source and Out, where ingest writes, are nil if only the stream can name the site.
	Source ingest.Source
	Out    stream.Writer
	Stream stream.Reader
	// Archive is nil on the host of a lone ingest.
	Archive *archive.Archive
}

// Accept returns the site that messages come from now.
func (m Move) Accept(ctx context.Context) (site *schema.Site, err error) {
	if m.Source != nil {
		site, err = ingest.AcceptSite(ctx, m.Source, m.Out)
	} else {
		site, err = ofStream(ctx, m.Stream)
	}
	if err != nil || m.Archive == nil {
		return site, err
	}
	return site, m.Archive.AdoptSite(ctx, site)
}

// ofStream prefers a new stream that waits at an inbox to the one that is followed.
func ofStream(ctx context.Context, from stream.Reader) (*schema.Site, error) {
	mark, err := from.LastMark(ctx)
	if inbox, isRelay := from.(*relay.Stream); isRelay {
		if handover, noneWaits := inbox.Handover(""); noneWaits == nil {
			mark, err = handover.NewMark()
		}
	}
	if err == nil && mark.GetSite() == nil {
		err = errors.New("the stream names no source yet: start ingest, or set WFARCHIVE_SOURCE_URL")
	}
	return mark.GetSite(), err
}
