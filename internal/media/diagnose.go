package media

import (
	"context"
	"errors"
	"strings"
	"time"

	"wfarchive/internal/clickhouse"
	"wfarchive/internal/fault"
	"wfarchive/schema"
)

// A sample is of the messages of the last recentDays, and of those before.
const recentDays = 30

var errSampled = errors.New("the sample is full")

// Diagnose looks at the store, and at where the archive's messages say that their files are. It changes nothing.
func (l *Library) Diagnose(ctx context.Context) []fault.Finding {
	return fault.RunChecks(ctx, fault.Check{Name: "Files", Run: l.checkPrefixes}, fault.Check{Name: "Store of files", Run: l.checkStore})
}

func (l *Library) checkPrefixes(ctx context.Context) (fault.Finding, error) {
	s, err := l.sample(ctx)
	if err != nil {
		return fault.Finding{}, err
	}
	copied := "none is copied, since media_from is not set"
	if len(s.from) > 0 {
		copied = "copied from " + strings.Join(s.from.Strings(), ", ")
	}
	if len(s.Uncovered) == 0 {
		return fault.Finding{Detail: copied}, nil
	}
	suggested := s.from.Strings()
	for _, prefix := range s.Uncovered {
		suggested = append(suggested, prefix.URL)
	}
	return fault.Finding{
		Verdict: fault.Warning, Detail: copied + "; a sample of the messages names files under " + s.uncoveredList(),
		Fix: "leave out any that is not your own media store, and set WFARCHIVE_MEDIA_FROM=" + strings.Join(suggested, ","),
	}, nil
}

func (l *Library) sample(ctx context.Context) (*Survey, error) {
	s, err := l.newSurvey(ctx)
	if err != nil {
		return nil, err
	}
	recent := schema.FirstMid(time.Now().AddDate(0, 0, -recentDays))
	for _, condition := range []string{"mid >= ", "mid < "} {
		err := EachNamed(ctx, l.Archive, "content_type != 1 AND "+condition+clickhouse.Number(recent), func(named []Record) error {
			for _, record := range named {
				s.add(record)
			}
			return errSampled
		})
		if err != nil && !errors.Is(err, errSampled) {
			return nil, err
		}
	}
	s.rankPrefixes()
	return s, nil
}

func (l *Library) checkStore(ctx context.Context) (fault.Finding, error) {
	binding, err := l.Binding(ctx)
	if err != nil || binding == "" && len(l.From) == 0 {
		return fault.Finding{Detail: "none is needed"}, err
	}
	label, err := l.Label(ctx)
	if err != nil {
		return fault.FindingOf("", err, "check WFARCHIVE_MEDIA_URL, and that this account may read and write there"), nil
	}
	if label != nil {
		err = l.CheckOwner(ctx, label)
	}
	if halt, ok := errors.AsType[*fault.Halt](err); ok {
		return fault.Finding{Verdict: fault.Warning, Detail: halt.Cause, Fix: halt.Remedy}, nil
	}
	return fault.Finding{Detail: l.Store.String()}, err
}
