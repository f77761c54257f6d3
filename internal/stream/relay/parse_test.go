package relay

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"wfarchive/internal/fault"
)

const someStream = "6b3720aa0c1d2e3f"

func TestURLs(t *testing.T) {
	s, err := Open("FILE://localhost/var/my%20relay/?retention-days=30&patience=2m")
	require.NoError(t, err)
	require.Equal(t, []any{"/var/my relay", 30 * day, 2 * time.Minute}, []any{s.dir, s.retention, s.timeout})
	for url, complaint := range map[string]string{
		"file://var/relay": "three slashes", "file://": "three slashes", "file:///a#b": "%23",
		"file:///a?retention-days=0": "from 1", "file:///a?patience=3": "duration", "file:///a?keep=1": `"keep"`,
	} {
		_, err := Open(url)
		require.ErrorContains(t, err, complaint, url)
	}
}

func TestLimitsAndLaterLayouts(t *testing.T) {
	newer := []byte("wfarchive-relay 2 and so on\n")
	_, err := parsePayload(name{someStream, 0, checksum(newer)}, newer)
	require.True(t, fault.IsHalt(err))

	huge := file{name{someStream, 0, noChecksum}, t.TempDir(), "huge"}
	require.NoError(t, os.WriteFile(filepath.Join(huge.dir, huge.base), nil, 0o600))
	require.NoError(t, os.Truncate(huge.path(), 1<<40))
	_, err = huge.read()
	require.ErrorIs(t, err, errDamaged)

	claim, err := (&zstd.Header{HasFCS: true, FrameContentSize: maxFileBytes + 1, WindowSize: 1 << 20}).AppendTo(nil)
	require.NoError(t, err)
	_, err = (&payload{packed: claim}).batch()
	require.ErrorIs(t, err, zstd.ErrDecoderSizeExceeded)
}

func TestNumbersBehaveAsSets(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		draw := func(label string) (Numbers, map[int64]bool) {
			var files []file
			members := map[int64]bool{}
			for _, number := range rapid.SliceOf(rapid.Int64Range(0, 20)).Draw(t, label) {
				files, members[number] = append(files, file{name: name{number: number}}), true
			}
			return numbersOf(files), members
		}
		a, inA := draw("a")
		b, inB := draw("b")
		for number := range int64(22) {
			require.Equal(t, inA[number] && !inB[number], a.without(b).has(number))
		}
	})
}

func FuzzStreamEnd(f *testing.F) {
	f.Add(noChecksum, int64(7))
	f.Add(someStream[10:]+"-000000001", int64(maxNumber))
	f.Fuzz(func(t *testing.T, previous string, files int64) {
		require.LessOrEqual(t, (&payload{previous: previous}).filesOf(someStream), int64(maxNumber))
		if files >= 0 && files <= maxNumber {
			end := streamEnd(someStream, files)
			require.Len(t, end, len(noChecksum))
			require.Equal(t, files, (&payload{previous: end}).filesOf(someStream))
		}
	})
}

func FuzzName(f *testing.F) {
	f.Add(name{someStream, 7, noChecksum}.String())
	f.Add(strings.ToUpper(name{someStream, maxNumber, noChecksum}.String()))
	f.Fuzz(func(t *testing.T, text string) {
		if parsed, ok := parseName(text, extension); ok {
			require.Equal(t, strings.ToLower(text), parsed.String())
		}
	})
}

func FuzzNumbers(f *testing.F) {
	f.Add("17, 20-25 3")
	f.Fuzz(func(t *testing.T, text string) {
		if numbers, err := ParseNumbers(text); err == nil {
			again, err := ParseNumbers(numbers.String())
			require.NoError(t, err)
			require.Equal(t, numbers, again)
		}
	})
}

func FuzzPayload(f *testing.F) {
	_, content := pack(someStream, 7, noChecksum, time.Now(), []byte("batch"))
	f.Add(content)
	f.Fuzz(func(t *testing.T, content []byte) {
		// With the right checksum, so that the parser behind it is reached.
		if p, err := parsePayload(name{someStream, 7, checksum(content)}, content); err == nil {
			value, _ := p.batch()
			require.LessOrEqual(t, len(value), maxFileBytes)
		}
		n, packed := pack(someStream, 7, noChecksum, time.Now(), content)
		p, err := parsePayload(n, packed)
		require.NoError(t, err)
		value, err := p.batch()
		require.NoError(t, err)
		require.True(t, bytes.Equal(content, value))
	})
}

func FuzzJournal(f *testing.F) {
	s := ingesting(f, f.TempDir())
	require.NoError(f, s.Publish(f.Context(), batchOf(1)))
	whole := contentOf(f, s.out.journal.file)
	f.Add(whole)
	f.Add(make([]byte, 64))
	f.Fuzz(func(t *testing.T, tail []byte) {
		batch, size, err := parseFrames(append(bytes.Clone(whole), tail...))
		if err != nil {
			require.ErrorContains(t, err, "upgrade")
			return
		}
		require.GreaterOrEqual(t, size, int64(len(whole)))
		require.LessOrEqual(t, size, int64(len(whole)+len(tail)))
		require.EqualValues(t, 1, batch.Bodies[0].Mid)
	})
}
