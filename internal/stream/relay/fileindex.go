package relay

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
)

// A fileIndex finds one stream's files, and moves none. Files may move meanwhile.
type fileIndex struct {
	id string
	// The dated folders hold no number below start, and none from filed on.
	start, filed int64
	// undated lists the other folders, in the order in which files pass them.
	undated []string
	dated   string
	// seen remembers listings, because a day's folder is large.
	seen map[int64]file
}

// unusable reports whether a copy is gone or damaged, so that another may do.
func unusable(err error) bool { return errors.Is(err, errDamaged) || errors.Is(err, fs.ErrNotExist) }

// all returns the files from a number on, in order.
func (s *fileIndex) all(from int64) ([]file, error) {
	dirs := slices.Clone(s.undated)
	if from < s.filed {
		dated, err := days(s.dated)
		if err != nil {
			return nil, err
		}
		dirs = append(dirs, dated...)
	}
	files, err := list(dirs...)
	files = slices.DeleteFunc(ofStream(files, s.id), func(f file) bool { return f.number < from })
	slices.SortStableFunc(files, func(a, b file) int { return cmp.Compare(a.number, b.number) })
	return files, err
}

// end is the number after the highest.
func (s *fileIndex) end() (int64, error) {
	files, err := s.all(s.filed)
	return max(s.filed, numbersOf(files).end()), err
}

// find returns a whole copy of a file, or a nil payload. It looks into the dated
// folders, newest first, only for a number that they may hold.
func (s *fileIndex) find(number int64) (file, *payload, error) {
	if f, ok := s.seen[number]; ok {
		if p, err := f.read(); !unusable(err) {
			return f, p, err
		}
	}
	dirs := slices.Clone(s.undated)
	if number < s.filed {
		dated, err := days(s.dated)
		if err != nil {
			return file{}, nil, err
		}
		slices.Reverse(dated)
		dirs = append(dirs, dated...)
	}
	s.seen = map[int64]file{}
	for _, dir := range dirs {
		files, err := list(dir)
		if err != nil {
			return file{}, nil, err
		}
		for _, f := range ofStream(files, s.id) {
			s.seen[f.number] = f
		}
		if f, ok := s.seen[number]; ok && f.dir == dir {
			if p, err := f.read(); !unusable(err) {
				return f, p, err
			}
		}
	}
	return file{}, nil, nil
}
