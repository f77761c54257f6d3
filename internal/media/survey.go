package media

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"wfarchive/internal/clickhouse"
	"wfarchive/internal/media/fetch"
	"wfarchive/internal/media/store"
	"wfarchive/schema"
)

const (
	maxExamples = 10
	// maxPrefixes bounds the memory that senders' addresses can take.
	maxPrefixes = 10_000
	// A prefix with a smaller share of the files is taken for some site that a link led to.
	leastShare = 0.02
	// windowRecords is how many records a survey remembers at once.
	windowRecords = 500_000
)

// Survey says what has become of the files of some messages.
type Survey struct {
	Counts
	// Unsafe holds a few of the files that are under media_from, may still be there, and are not kept.
	Unsafe []Unsafe `json:"unsafe,omitempty"`
	// Uncovered lists the common prefixes that media_from lacks, the commonest first.
	Uncovered []Prefix `json:"uncovered,omitempty"`

	from    fetch.Prefixes
	outside map[string]uint64
}

// Unsafe names a file by its message alone: its URL is the sender's text, which operators may not read.
type Unsafe struct {
	Mid    int64  `json:"mid,string"`
	State  State  `json:"state"`
	Reason string `json:"reason,omitempty"`
}

// Prefix is a place where messages say that their files are.
type Prefix struct {
	URL   string `json:"url"`
	Files uint64 `json:"files"`
}

// Settled reports whether no file waits to be copied. Those in the other states will not be kept by waiting.
func (s *Survey) Settled() bool { return s.Waiting == 0 }

// Survey reads the messages themselves, so it also counts the files that the sink has yet to find.
func (l *Library) Survey(ctx context.Context, mids schema.MidRange) (*Survey, error) {
	ctx, cancel := clickhouse.Patiently(ctx)
	defer cancel()
	s, err := l.newSurvey(ctx)
	for window := mids; err == nil && window.From < mids.To; window.From = window.To {
		window.To, err = clickhouse.One[int64](ctx, l.Archive, fmt.Sprintf(
			"SELECT if(count() = 0, toInt64(%d), max(mid) + 1) FROM (SELECT mid FROM message_files WHERE %s ORDER BY mid LIMIT 1 OFFSET %d)",
			mids.To, clickhouse.Within("mid", window.From, mids.To), windowRecords))
		if err == nil {
			err = l.surveyWindow(ctx, s, clickhouse.Within("mid", window.From, window.To))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("look at the messages' files: %w", err)
	}
	s.rankPrefixes()
	return s, nil
}

// newSurvey goes by the sink's media_from on a node that has none.
func (l *Library) newSurvey(ctx context.Context) (*Survey, error) {
	s := &Survey{from: l.From, outside: map[string]uint64{}}
	summary, err := LastSummary(ctx, l.Archive)
	if len(s.from) == 0 && summary != nil {
		s.from, err = fetch.ParsePrefixes(summary.From)
	}
	return s, err
}

func (l *Library) surveyWindow(ctx context.Context, s *Survey, window string) error {
	met := map[store.Ref]bool{}
	meet := func(records []Record) error {
		for _, record := range records {
			if !met[record.Ref] {
				s.add(record)
			}
			// Past this, a file that several versions name may count twice.
			if len(met) < 2*windowRecords {
				met[record.Ref] = true
			}
		}
		return nil
	}
	if err := eachPage(ctx, l.Archive, window, meet); err != nil {
		return err
	}
	return EachNamed(ctx, l.Archive, window, meet)
}

func (s *Survey) add(record Record) {
	switch {
	case record.State == Kept:
		s.Kept++
		return
	case record.State == Gone:
		s.Gone++
		return
	case s.from.Of(record.URL) == "":
		s.Outside++
		if prefix := fetch.Suggest(record.URL); prefix != "" && (len(s.outside) < maxPrefixes || s.outside[prefix] > 0) {
			s.outside[prefix]++
		}
		return
	case record.State == Refused:
		s.Refused++
	default:
		record.State = Waiting
		s.Waiting++
	}
	if len(s.Unsafe) < maxExamples {
		s.Unsafe = append(s.Unsafe, Unsafe{record.Mid, record.State, record.Reason})
	}
}

func (s *Survey) rankPrefixes() {
	all := s.Kept + s.Waiting + s.Gone + s.Refused + s.Outside
	for url, files := range s.outside {
		if float64(files) >= leastShare*float64(all) {
			s.Uncovered = append(s.Uncovered, Prefix{url, files})
		}
	}
	slices.SortFunc(s.Uncovered, func(a, b Prefix) int { return cmp.Or(cmp.Compare(b.Files, a.Files), cmp.Compare(a.URL, b.URL)) })
	s.Uncovered = s.Uncovered[:min(len(s.Uncovered), maxExamples)]
}

func (s *Survey) uncoveredList() string {
	var places []string
	for _, prefix := range s.Uncovered {
		places = append(places, fmt.Sprintf("%s (%d)", prefix.URL, prefix.Files))
	}
	return strings.Join(places, ", ")
}

// Lines tells an operator whether the media store may be cleared of these files.
func (s *Survey) Lines() []string {
	if s.Counts == (Counts{}) {
		return []string{"These messages name no files."}
	}
	lines := []string{"Their files: " + s.String() + "."}
	for _, file := range s.Unsafe {
		lines = append(lines, strings.TrimSuffix(fmt.Sprintf("  A file of message %d is %s: %s", file.Mid, file.State, file.Reason), ": "))
	}
	if len(s.Uncovered) > 0 {
		lines = append(lines, "  Not copied, since media_from lacks them: "+s.uncoveredList())
	}
	if unsafe := s.Waiting + s.Refused + s.Outside; unsafe > 0 {
		return append(lines, fmt.Sprintf("%d files are not safe in the archive: do not clear them from the media store.", unsafe))
	}
	return append(lines, "Every file that the media store still had is safe in the archive.")
}
