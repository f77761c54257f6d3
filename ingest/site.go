package ingest

import (
	"context"
	"crypto/rand"
	"math"
	"time"

	"wfarchive/internal/fault"
	"wfarchive/internal/stage"
	"wfarchive/internal/stream"
	"wfarchive/schema"
	"wfarchive/schema/wildfire"
)

// The source is only read, so nothing can be written there to mark it as ours.
// A site is known instead by its database's name and by some of its messages,
// which a replica or a restored backup holds too, and another site does not.
const (
	// Each sample is at least this many times younger than the one before. A purge
	// then leaves the young ones, and a restore from an old backup the old ones.
	sampleAgeRatio = 8
	// The pause between samplings doubles up to this.
	maxSampleInterval = time.Hour
)

var bodyTables = Tables(wildfire.BodyTable)

// DescribeSite gives the source a new id, and samples it by ages counted back
// from how far it has been read, in Unix milliseconds, or from now for 0.
func DescribeSite(ctx context.Context, source Reader, readThrough int64) (*schema.Site, error) {
	from := time.Now()
	if readThrough != 0 {
		from = time.UnixMilli(readThrough)
	}
	site, err := source.Locate(ctx)
	if err != nil {
		return nil, err
	}
	site.Id = rand.Text()
	site.Samples, err = sample(ctx, source, from)
	return site, err
}

func sample(ctx context.Context, source Copier, from time.Time) (samples []*schema.Sample, err error) {
	for mids := (schema.MidRange{From: 1, To: schema.AllMids.To}); ; {
		mid, found, err := source.NextMid(ctx, bodyTables, mids)
		var bodies []*schema.Body
		if found && err == nil {
			bodies, err = bodiesOf(ctx, source, mid)
		}
		if fault.IsHalt(err) {
			// A missing index or an unreadable row is for a copy to report.
			return samples, nil
		}
		if !found || err != nil {
			return samples, err
		}
		if len(bodies) > 0 {
			samples = append(samples, schema.SampleOf(bodies[0]))
		}
		age := from.Sub(schema.MidTime(mid))
		if age < time.Second {
			return samples, nil
		}
		mids.From = schema.FirstMid(from.Add(-age / sampleAgeRatio))
	}
}

func bodiesOf(ctx context.Context, source Copier, mid int64) ([]*schema.Body, error) {
	batch, err := source.Read(ctx, bodyTables, schema.OnlyMid(mid), math.MaxInt)
	return batch.GetBodies(), err
}

// Recognise halts unless the source is the site that a stream's watermark came from.
// It returns that site as it is found now, or nil if the watermark names none.
func Recognise(ctx context.Context, source Reader, mark *schema.Mark) (*schema.Site, error) {
	known := mark.GetSite()
	if known == nil {
		return nil, nil
	}
	site, err := source.Locate(ctx)
	if err != nil {
		return nil, err
	}
	site.Id, site.Samples = known.Id, known.Samples
	if site.Database != known.Database {
		return nil, fault.OtherSitef("the source is the database %q, but messages have come from %q so far", site.Database, known.Database)
	}
	// A site with no samples has given no message yet, so nothing can mix.
	if site.Server == known.Server || len(known.Samples) == 0 {
		return site, nil
	}
	for _, sample := range known.Samples {
		bodies, err := bodiesOf(ctx, source, sample.Mid)
		if err != nil {
			return nil, err
		}
		if len(bodies) > 0 && schema.SampleOf(bodies[0]).Sender == sample.Sender {
			return site, nil
		}
	}
	// They may all have been purged, and then only the log can tell.
	resumption, err := source.Resume(ctx, mark.Position)
	if err != nil && !fault.IsHalt(err) {
		return nil, err
	}
	if err != nil || resumption.Gap != "" || resumption.Unproven {
		return nil, fault.OtherSitef("the source is on another server, and holds none of the messages that %q is known by", known.Database)
	}
	return site, nil
}

// refuseOtherSite keeps another site's ingest out of the election, where it
// could take the rightful one's place. Other trouble is for a session to find.
func (in *Ingest) refuseOtherSite(ctx context.Context) error {
	shared, isShared := in.Stream.(stream.Inspector)
	if !isShared {
		return nil
	}
	checkpoint, _, _ := shared.PeekCheckpoint(ctx)
	if _, err := Recognise(ctx, in.Source, checkpoint.GetMark()); fault.IsOtherSite(err) {
		return err
	}
	return nil
}

// newSite describes the source for a stream that names no site yet, and has the archive check it.
func (in *Ingest) newSite(ctx context.Context, readThrough int64) (*schema.Site, error) {
	site, err := DescribeSite(ctx, in.Source, readThrough)
	if err != nil || in.CheckSite == nil {
		return site, err
	}
	return site, in.CheckSite(ctx, site)
}

// keepSampling renews the site's samples, so that purges do not take them all.
// It waits for wrote, and so leaves an idle source alone.
func (in *Ingest) keepSampling(ctx context.Context, log *changeLog, site *schema.Site, wrote <-chan struct{}) error {
	for pause := time.Second; ; pause = min(2*pause, maxSampleInterval) {
		select {
		case <-wrote:
		case <-ctx.Done():
			return nil
		}
		found, err := DescribeSite(ctx, in.Source, 0)
		if err != nil {
			return err
		}
		// If another server has answered, the next session decides whose it is.
		if found.SamePlace(site) && len(found.Samples) > 0 {
			log.queue.Update(func(p *pending) { p.checkpoint.Mark.Site.Samples = found.Samples })
		}
		stage.Sleep(ctx, pause)
	}
}

// AcceptSite takes the source as the stream's site from now on, and has ingest
// copy all of it. It returns the site. Ingest must be halted or stopped.
func AcceptSite(ctx context.Context, source Reader, out stream.Writer) (*schema.Site, error) {
	now, err := source.Now(ctx)
	if err != nil {
		return nil, err
	}
	checkpoint, _, err := out.Checkpoint(ctx)
	if err != nil {
		return nil, err
	}
	site, err := DescribeSite(ctx, source, 0)
	if err != nil || checkpoint == nil {
		return site, err
	}
	mark := checkpoint.Mark
	// The id stays, which tells every sink of the stream that the move is meant.
	if mark.Site != nil {
		site.Id = mark.Site.Id
	}
	resumption, err := source.Resume(ctx, mark.Position)
	if fault.IsHalt(err) {
		// The position is another kind of source's.
		resumption.Position, err = source.Head(ctx)
	}
	if err != nil {
		return nil, err
	}
	epoch := schema.NextEpoch(max(mark.Version, checkpoint.DirectoryMark.GetVersion()), now)
	checkpoint.DirectoryMark = nil
	mark.Site, mark.Position, mark.Version = site, resumption.Position, epoch+schema.CopyVersions
	addCopy(checkpoint, "", epoch)
	return site, out.Save(ctx, checkpoint)
}
