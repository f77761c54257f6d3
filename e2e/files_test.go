package e2e

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"image/png"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"wfarchive/internal/dev/rig"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/sim/mediastore"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/media"
	"wfarchive/query/auditor"
	"wfarchive/query/auditor/export"
)

const publicURL = "https://archive.example.com"

func startMediaStore(t *testing.T) *mediastore.Server {
	from, err := mediastore.Start()
	require.NoError(t, err)
	t.Cleanup(from.Close)
	return from
}

// awaitFiles waits until no file is left to copy.
func (s *site) awaitFiles() (survey media.Survey) {
	s.t.Helper()
	s.eventually(func() error {
		outcome, err := s.Run(s.t.Context(), "files", "--json")
		if err != nil || outcome.Code != 0 {
			return fmt.Errorf("%s: %w", outcome, err)
		}
		return json.Unmarshal([]byte(outcome.Stdout), &survey)
	})
	return survey
}

// requireFilesKept compares the folder with the files of every message that a user should see.
func (s *site) requireFilesKept(from *mediastore.Server, folder string) (checked int) {
	s.t.Helper()
	survey := s.awaitFiles()
	require.Equal(s.t, media.Counts{Kept: survey.Kept, Outside: survey.Outside}, survey.Counts)
	archive, met := s.clickhouse(), map[int64]bool{}
	kept := map[string]string{}
	rows, err := archive.Query(s.t.Context(), "SELECT concat(toString(mid), url), lower(hex(sha256)) FROM message_files FINAL WHERE state = 'kept'")
	require.NoError(s.t, err)
	for rows.Next() {
		var key, hash string
		require.NoError(s.t, rows.Scan(&key, &hash))
		kept[key] = hash
	}
	require.NoError(s.t, rows.Err())
	for _, user := range s.sim.Users() {
		for _, chat := range s.sim.View(user) {
			for _, m := range chat {
				if m.MediaURL == "" || met[m.Mid] {
					continue
				}
				met[m.Mid] = true
				hash := kept[fmt.Sprint(m.Mid, m.MediaURL)]
				require.NotEmpty(s.t, hash, m.MediaURL)
				content, err := os.ReadFile(filepath.Join(folder, "sha256", hash[:2], hash))
				require.NoError(s.t, err)
				require.True(s.t, bytes.Equal(from.Content(m.MediaURL), content), m.MediaURL)
			}
		}
	}
	require.NotEmpty(s.t, met)
	return len(met)
}

type download struct {
	status int
	header http.Header
	body   []byte
}

// open follows a link to the node, which stands behind the public address.
func (s *site) open(node rig.Node, link string, headers ...string) download {
	s.t.Helper()
	path := strings.TrimPrefix(link, publicURL)
	require.True(s.t, strings.HasPrefix(path, "/api/files/"), link)
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, node.URL()+path, nil)
	require.NoError(s.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(s.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	return download{response.StatusCode, response.Header, body}
}

func (s *site) awaitClosed(node rig.Node, link string) {
	s.t.Helper()
	s.eventually(func() error {
		if status := s.open(node, link).status; status != http.StatusNotFound {
			return fmt.Errorf("the link answers %d", status)
		}
		return nil
	})
}

func TestFilesOutliveTheirStoreAndGoWithTheirSender(t *testing.T) {
	t.Parallel()
	ctx, from, data := t.Context(), startMediaStore(t), t.TempDir()
	s := newSite(t, testenv.MySQL(t), sim.Options{}, "STREAM_URL", "", "DATA_DIR", data, "PUBLIC_URL", publicURL+"/")
	const pageName = `报价 <b>"单".html`
	picture, regretted, page := mediastore.Picture(1), mediastore.Picture(2), []byte("<html><script>alert(1)</script>")
	image := func(name string, content []byte) sim.Content {
		return sim.Content{ContentType: 3, MediaURL: from.Upload(mediastore.Image, name, content)}
	}
	shared := image("shared.png", mediastore.Picture(3))
	old := s.send(sim.Message{From: "alice", Target: "bob", Content: image("合同 1.png", picture), At: time.Now().AddDate(-1, 0, 0)})
	recalled := s.send(sim.Message{From: "alice", Target: "bob", Content: image("regretted.png", regretted)})
	attached := s.send(sim.Message{From: "alice", Target: "bob", Content: sim.Content{
		ContentType: 5, Text: pageName, MediaURL: from.Upload(mediastore.File, "page.png", page),
	}})
	s.send(sim.Message{From: "alice", Target: "carol", Content: shared})
	forward := s.send(sim.Message{From: "carol", Target: "bob", Content: sim.Forward("记录", sim.Said{From: "alice", Content: shared})})

	node := s.start("run")
	s.awaitCaughtUp()
	doctor, err := s.Run(ctx, "doctor")
	require.NoError(t, err)
	require.Contains(t, doctor.Stdout, "WFARCHIVE_MEDIA_FROM="+from.Prefix()+"\n")
	require.Contains(t, s.run(0, "release", "--before", "6mo").Stderr, "1 files are not safe")
	require.NoError(t, node.Stop())
	require.Zero(t, from.Requests.Load())
	require.NoDirExists(t, filepath.Join(data, "media"))

	s = s.with("MEDIA_FROM", from.Prefix())
	node = s.start("run")
	require.Equal(t, media.Counts{Kept: 5}, s.awaitFiles().Counts)
	from.Close()
	s.eventually(func() error {
		if metrics, err := node.Get(ctx, "/metrics", ""); !bytes.Contains(metrics, []byte(`wfarchive_files{state="kept"} 5`)) {
			return fmt.Errorf("the metrics do not count the files: %w", err)
		}
		return nil
	})
	status, err := s.Run(ctx, "status")
	require.NoError(t, err)
	require.Contains(t, status.Stdout, "5 kept, 0 waiting")

	t.Log("The apps open the files.")
	messages, err := node.FetchAll(ctx, s.im.AuthCode("bob"), rig.Request{})
	require.NoError(t, err)
	links := map[int64]string{}
	for _, m := range messages {
		var inner struct{ Ms []struct{ Mru string } }
		if links[m.Mid] = m.Payload.RemoteMediaURL; json.Unmarshal(m.Payload.BinaryContent, &inner) == nil {
			links[m.Mid] = inner.Ms[0].Mru
		}
		require.True(t, strings.HasPrefix(links[m.Mid], publicURL+"/api/"), links[m.Mid])
	}
	got := s.open(node, links[old])
	require.Equal(t, picture, got.body)
	require.Equal(t, "image/png", got.header.Get("Content-Type"))
	_, err = png.Decode(bytes.NewReader(got.body))
	require.NoError(t, err)
	require.Equal(t, mediastore.Picture(3), s.open(node, links[forward]).body)
	for asked, want := range map[string][]byte{"bytes=10-19": picture[10:20], "bytes=-5": picture[len(picture)-5:], "bytes=7-99999999": picture[7:]} {
		got = s.open(node, links[old], "Range", asked)
		require.Equal(t, http.StatusPartialContent, got.status, asked)
		require.Equal(t, want, got.body, asked)
	}
	require.Equal(t, http.StatusRequestedRangeNotSatisfiable, s.open(node, links[old], "Range", "bytes=99999999-").status)
	got = s.open(node, links[attached])
	require.Equal(t, page, got.body)
	require.True(t, containsAll(fmt.Sprint(got.header), "application/octet-stream", "attachment; filename*=", "nosniff", "sandbox"), got.header)
	require.Equal(t, http.StatusForbidden, s.open(node, strings.Replace(links[old], "/user/", "/auditor/", 1)).status)
	require.Equal(t, http.StatusForbidden, s.open(node, strings.Replace(links[old], "/user/", "/user/AAAA", 1)).status)

	t.Log("A recall ends a user's link, and not an auditor's.")
	require.Equal(t, regretted, s.open(node, links[recalled]).body)
	require.NoError(t, s.sim.Recall(ctx, recalled, sim.Change{}))
	s.awaitClosed(node, links[recalled])
	s.awaitCaughtUp()
	code, reply := s.post(node, "/api/audit/search", adminToken, `{"user": "alice"}`)
	require.Equal(t, http.StatusOK, code, "%s", reply)
	var found struct{ Data auditor.Page }
	require.NoError(t, json.Unmarshal(reply, &found))
	audited := map[int64]string{}
	for _, m := range found.Data.Messages {
		audited[m.Mid] = m.Files[0].Link
	}
	require.Equal(t, regretted, s.open(node, audited[recalled]).body)
	s.awaitCount(1, "SELECT count() FROM audit_log WHERE actor = 'admin' AND action LIKE '%/files/%' AND detail LIKE ?", fmt.Sprint("%", recalled, "%"))

	t.Log("Exports carry them.")
	out := filepath.Join(t.TempDir(), "case")
	s.run(0, "export", "--chat", "alice,bob", "--format", "html", "--out", out)
	code, reply = s.post(node, "/api/audit/export", adminToken, `{"chat": "alice,bob", "format": "csv"}`)
	require.Equal(t, http.StatusOK, code)
	zipped, err := zip.NewReader(bytes.NewReader(reply), int64(len(reply)))
	require.NoError(t, err)
	for _, exported := range []fs.FS{os.DirFS(out), zipped} {
		read := func(name string) []byte {
			content, err := fs.ReadFile(exported, name)
			require.NoError(t, err)
			return content
		}
		var manifest export.Manifest
		require.NoError(t, json.Unmarshal(read(export.ManifestName), &manifest))
		want := map[string][]byte{}
		for extension, contents := range map[string][][]byte{"png": {picture, regretted}, "bin": {page}} {
			for _, content := range contents {
				want[fmt.Sprintf("files/%x.%s", sha256.Sum256(content), extension)] = content
			}
		}
		require.Len(t, manifest.Media, len(want))
		for _, file := range manifest.Media {
			require.Equal(t, want[file.Name], read(file.Name))
			require.EqualValues(t, sha256.Sum256(want[file.Name]), file.SHA256)
			require.Contains(t, string(read(manifest.Files[0].Name)), file.Name)
		}
		require.NotContains(t, string(read(manifest.Files[0].Name)), "/api/files/")
	}

	t.Log("An erasure leaves only what another person's forward names.")
	require.Contains(t, s.run(0, "erase", "--user", "alice", "--yes").Stdout, "Done")
	s.awaitClosed(node, links[old])
	s.awaitClosed(node, audited[recalled])
	require.Equal(t, mediastore.Picture(3), s.open(node, links[forward]).body)
	s.awaitCount(0, "SELECT count() FROM message_files WHERE mid != ?", forward)
	var left []string
	require.NoError(t, filepath.WalkDir(filepath.Join(data, "media"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			left = append(left, entry.Name())
		}
		return err
	}))
	require.ElementsMatch(t, []string{
		"store.json", fmt.Sprintf("%x", sha256.Sum256(mediastore.Picture(3))), fmt.Sprintf("%d-%016x", forward, media.KeyOf(shared.MediaURL)),
	}, left)
	for _, name := range []string{"regretted", "合同", "/fs/1/"} {
		require.NotContains(t, node.Log(), name)
	}
}
