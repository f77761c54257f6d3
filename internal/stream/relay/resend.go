package relay

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"wfarchive/internal/fault"
)

func (s *Stream) needOutbox() error {
	if !s.out.present() {
		return fmt.Errorf("%s has no outbox: run this where ingest runs", s.dir)
	}
	return nil
}

// Restart starts a new stream, and returns its id. Ingest opens it with a copy
// of the whole source, and passes whatever had halted it.
func (s *Stream) Restart(ctx context.Context) (id string, err error) {
	if err := s.needOutbox(); err != nil {
		return "", err
	}
	err = s.out.use(ctx, func() error {
		if err := s.out.roll(); err != nil {
			return err
		}
		checkpoint, err := s.out.checkpoint()
		if checkpoint != nil {
			checkpoint.PardonedUntil = max(time.Now().UnixMilli(), checkpoint.Mark.ReadThrough+1)
			err = s.out.save(checkpoint)
		}
		if err != nil {
			return err
		}
		err = s.out.renew(streamEnd(s.out.journal.stream, s.out.journal.number))
		id = s.out.journal.stream
		return err
	})
	return id, err
}

// Resend puts kept copies of a stream, by default the present one, back in the
// carrier's way. It returns those it could; the error names the others.
func (s *Stream) Resend(id string, wanted Numbers) (Numbers, error) {
	if err := s.needOutbox(); err != nil {
		return nil, err
	}
	kept, err := s.out.index()
	if err != nil {
		return nil, err
	}
	if id = strings.ToLower(id); id != "" && id != kept.id {
		kept.id, kept.filed = id, maxNumber+1
	}
	files, err := kept.all(0)
	if err = errors.Join(err, s.out.create(readyDir)); err != nil {
		return nil, err
	}
	var resent []file
	for _, f := range files {
		if !wanted.has(f.number) {
			continue
		}
		if _, err = f.read(); err == nil {
			err = ignore(os.Link(f.path(), s.out.at(readyDir, f.String())), fs.ErrExist)
		}
		if err == nil {
			resent = append(resent, f)
		} else if !unusable(err) {
			return numbersOf(resent), err
		}
	}
	sent := numbersOf(resent)
	if gone := wanted.without(sent).without(between(kept.filed, maxNumber+1)); len(gone) > 0 {
		return sent, fault.Haltf(restartRemedy, "the outbox has no good copy of %s in stream %s", gone, kept.id)
	}
	if early := wanted.without(sent); len(early) > 0 {
		return sent, fmt.Errorf("stream %s has not reached %s: check that `wfarchive relay status` names the same stream on both sides", kept.id, early)
	}
	return sent, nil
}
