package app

import (
	"context"
	"errors"

	"wfarchive/ingest"
	"wfarchive/internal/archive"
	"wfarchive/internal/archive/migrate"
	"wfarchive/internal/engine"
	"wfarchive/internal/fault"
	"wfarchive/internal/stage"
	"wfarchive/internal/stream"
	"wfarchive/internal/stream/relay"
	"wfarchive/schema"
)

// checkOneSite halts unless the source, the stream and the archive are one site's. Any may be nil.
func checkOneSite(ctx context.Context, source ingest.Source, from stream.Reader, into *archive.Archive) (err error) {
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
	// A stream whose samples tie the source to the archive settles the matter.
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

// checkForVerify keeps a comparison, and above all a repair, away from another site's source.
func (a *App) checkForVerify(ctx context.Context, repair bool) error {
	if repair && a.Config.StreamURL != "" {
		if _, err := a.Stream(ctx); err != nil {
			return err
		}
	}
	return checkOneSite(ctx, a.source, a.stream, a.archive)
}

// checkSite is doctor's form of checkOneSite.
func (a *App) checkSite(ctx context.Context, from stream.Reader, into *archive.Archive) []fault.Finding {
	if err := checkOneSite(ctx, a.source, from, into); fault.IsOtherSite(err) {
		return failure("Site", err, "")
	}
	// Any other error is that of a server, which has a check of its own.
	return nil
}

// checkArchiveSite opens its own connection, as archivedMark does. Ingest need not
// reach ClickHouse, since the sink makes the same check.
func (a *App) checkArchiveSite(ctx context.Context, site *schema.Site) error {
	url, err := a.archiveURL()
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	store, err := migrate.Open(ctx, url)
	if err != nil {
		return nil
	}
	defer store.Close()
	return store.CheckSite(ctx, site)
}

// recogniseSource lets the sink of a process that also ingests refuse the stream of another source.
func (a *App) recogniseSource(roles Roles) func(context.Context, *schema.Mark) error {
	if !roles.Ingest {
		return nil
	}
	return func(ctx context.Context, mark *schema.Mark) error {
		_, err := ingest.Recognise(ctx, a.source, mark)
		return err
	}
}

// AcceptSource says that a site has moved. The stream takes the source as its
// site, and the archive takes the stream's, as far as this machine has each.
func (a *App) AcceptSource(ctx context.Context, report Reporter) error {
	into, err := a.Archive(ctx)
	lone := errors.Is(err, engine.ErrNotRunning) && a.Config.StreamURL != "" && a.Config.SourceURL != ""
	if err != nil && !lone {
		return err
	}
	if !lone {
		if err := a.Audit(ctx, "source accept", nil); err != nil {
			return err
		}
	}
	accept := a.streamSite
	if a.Config.SourceURL != "" || a.Config.StreamURL == "" {
		accept = a.acceptIntoStream
	}
	site, err := accept(ctx)
	if err != nil {
		return err
	}
	if !lone {
		if err := into.AdoptSite(ctx, site); err != nil {
			return err
		}
	}
	report.Note("Messages now come from the database %q. Those archived so far stay, and a halted stage goes on by itself.", site.Database)
	return nil
}

func (a *App) acceptIntoStream(ctx context.Context) (*schema.Site, error) {
	source, err := a.Source(ctx)
	if err != nil {
		return nil, err
	}
	out, err := a.writer(ctx, stage.New("sink"))
	if err != nil {
		return nil, err
	}
	return ingest.AcceptSite(ctx, source, out)
}

// streamSite prefers a new stream that waits at an inbox to the one that is followed.
func (a *App) streamSite(ctx context.Context) (*schema.Site, error) {
	from, err := a.Stream(ctx)
	if err != nil {
		return nil, err
	}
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
