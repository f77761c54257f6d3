package store_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/sim/mediastore"
	"wfarchive/internal/dev/stack"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/media/store"
)

func open(t *testing.T, url string) *store.Store {
	t.Helper()
	s, err := store.Open(url)
	require.NoError(t, err)
	return s
}

func keep(t *testing.T, s *store.Store, content []byte) store.File {
	t.Helper()
	spooled, err := s.Spool(bytes.NewReader(content))
	require.NoError(t, err)
	defer spooled.Discard()
	require.NoError(t, s.Keep(t.Context(), spooled))
	return spooled.File
}

func read(t *testing.T, s *store.Store, file store.File, offset int64) []byte {
	t.Helper()
	from, err := s.Read(t.Context(), file.SHA256, offset)
	require.NoError(t, err)
	defer from.Close()
	content, err := io.ReadAll(from)
	require.NoError(t, err)
	return content
}

func meetsContract(t *testing.T, s *store.Store) {
	ctx := t.Context()
	// The large one goes to S3 in parts.
	large := make([]byte, 17<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	for _, content := range [][]byte{{}, mediastore.Picture(1), large} {
		file := keep(t, s, content)
		require.Equal(t, store.Hash(sha256.Sum256(content)), file.SHA256)
		require.Equal(t, file, keep(t, s, content))
		for _, offset := range []int{0, len(content) / 2, max(len(content)-1, 0)} {
			require.True(t, bytes.Equal(content[offset:], read(t, s, file, int64(offset))), "from %d", offset)
		}
		require.NoError(t, s.Remove(ctx, file.SHA256))
		require.NoError(t, s.Remove(ctx, file.SHA256))
		_, err := s.Read(ctx, file.SHA256, 0)
		require.ErrorIs(t, err, fs.ErrNotExist)
		has, err := s.Has(ctx, file)
		require.NoError(t, err)
		require.False(t, has)
	}

	file, ref := keep(t, s, mediastore.Picture(2)), store.Ref{Mid: 1 << 58, Key: 7}
	require.Equal(t, "image/png", file.Type)
	require.NoError(t, s.SetPointer(ctx, ref, file))
	pointer, err := s.Pointer(ctx, ref)
	require.NoError(t, err)
	require.Equal(t, &file, pointer)
	require.NoError(t, s.RemovePointer(ctx, ref))
	pointer, err = s.Pointer(ctx, ref)
	require.NoError(t, err)
	require.Nil(t, pointer)

	other := store.InFolder(t.TempDir())
	require.ErrorIs(t, other.Check(ctx, file), fs.ErrNotExist)
	require.NoError(t, s.CopyFile(ctx, other, file))
	name := fmt.Sprintf("sha256/%.2s/%[1]s", file.SHA256)
	require.NoError(t, s.Put(ctx, name, bytes.NewReader(make([]byte, file.Bytes))))
	require.ErrorIs(t, s.Check(ctx, file), store.ErrDamaged)
	require.ErrorIs(t, s.CopyFile(ctx, other, file), store.ErrDamaged)
	require.NoError(t, other.CopyFile(ctx, s, file))
	require.NoError(t, s.Check(ctx, file))
	for folder, want := range map[string]map[string]int64{"": {name: file.Bytes}, "sha256/": {name: file.Bytes}, "none/": {}} {
		listed := map[string]int64{}
		require.NoError(t, s.List(ctx, folder, func(name string, size int64) error {
			listed[name] = size
			return nil
		}))
		require.Equal(t, want, listed, folder)
	}

	label, err := s.Label(ctx)
	require.NoError(t, err)
	require.Nil(t, label)
	made := store.NewLabel()
	require.NoError(t, s.SetLabel(ctx, made))
	label, err = s.Label(ctx)
	require.NoError(t, err)
	require.Equal(t, made, label)
}

func TestFolder(t *testing.T) { meetsContract(t, open(t, "file://"+t.TempDir()+"/new/文件")) }

func TestS3(t *testing.T) {
	server := testenv.PrivateS3(t)
	meetsContract(t, open(t, server.URL()))

	_, err := open(t, strings.Replace(server.URL(), stack.Password, "mistaken-secret", 1)).Label(t.Context())
	require.Error(t, err, "a wrong key is not an empty store")
	require.NotContains(t, err.Error(), "mistaken-secret")
}

func TestFolderHoldsEachFileOnceAndNothingUnfinished(t *testing.T) {
	dir := t.TempDir()
	s, content := store.InFolder(dir), mediastore.Tone(1)
	file := keep(t, s, content)
	keep(t, s, content)
	_, err := s.Spool(io.MultiReader(strings.NewReader("half"), iotest.ErrReader(errors.New("cut"))))
	require.Error(t, err)
	unfinished, _ := filepath.Glob(dir + "/incoming/*")
	require.Empty(t, unfinished)
	kept, _ := filepath.Glob(dir + "/sha256/*/*")
	require.Len(t, kept, 1)

	require.NoError(t, os.Truncate(kept[0], 10))
	keep(t, s, content)
	require.Equal(t, content, read(t, s, file, 0), "a short copy is replaced")
}

func TestBadURLsAreRefusedUnquoted(t *testing.T) {
	for _, url := range []string{"", "/folder", "file://folder", "http://host/secret", "s3://key:secret@host"} {
		_, err := store.Open(url)
		require.ErrorContains(t, err, "write it as", url)
		require.NotContains(t, err.Error(), "host/secret")
	}
}
