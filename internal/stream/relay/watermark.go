package relay

import (
	"context"

	"wfarchive/schema"
)

// markSearch bounds the files that are opened to find a watermark. Only a repair's lack one.
const markSearch = 100

// LastMark returns the watermark of the newest whole file that has one, or nil.
func (s *Stream) LastMark(context.Context) (*schema.Mark, error) {
	found, err := s.index()
	if err != nil {
		return nil, err
	}
	return found.lastMark()
}

// NewMark is LastMark for the stream whose files are waiting.
func (h *Handover) NewMark() (*schema.Mark, error) {
	return (&fileIndex{id: h.New, undated: h.in.waiting()}).lastMark()
}

func (s *fileIndex) lastMark() (*schema.Mark, error) {
	end, err := s.end()
	if err != nil {
		return nil, err
	}
	for number := end - 1; number >= max(s.start, end-markSearch); number-- {
		_, p, err := s.find(number)
		if err != nil {
			return nil, err
		}
		if p == nil {
			continue
		}
		// A file that cannot be read is reported in its turn.
		value, _ := p.batch()
		if batch, _ := schema.DecodeBatch(value); batch.GetMark() != nil {
			return batch.Mark, nil
		}
	}
	return nil, nil
}
