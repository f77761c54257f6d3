package content

import (
	"encoding/base64"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	oldURL = "http://im.example.com/fs/a.png"
	newURL = "https://archive.example.com/a.png"
)

func forwardOfPictures() []byte {
	picture := fmt.Sprintf(`{"uid":9007199254740993,"ctype":3,"mru":%q}`, oldURL)
	inner := base64.StdEncoding.EncodeToString([]byte(`{"ms":[` + picture + `]}`))
	return fmt.Appendf(nil, `{"ms":[%s,{"ctype":11,"cbc":%q},{"ctype":1,"csc":%q}]}`, picture, inner, oldURL)
}

func TestRelinkChangesOnlyTheFiles(t *testing.T) {
	data := forwardOfPictures()
	want := ReadList(data)
	want.Items[0].Content.URL, want.Items[1].Content.Items[0].Content.URL = newURL, newURL
	got := ReadList(Relink(data, map[string]string{oldURL: newURL}))
	require.Equal(t, want, got)
	require.Equal(t, data, Relink(data, map[string]string{"another": newURL}))
}

func FuzzRelink(f *testing.F) {
	f.Add(forwardOfPictures())
	f.Add([]byte(`{"ms":[{"cbc":"e30","mru":1}],"t":"` + oldURL))
	f.Fuzz(func(t *testing.T, data []byte) {
		require.Equal(t, data, Relink(data, nil))
		links := map[string]string{oldURL: newURL}
		once := Relink(data, links)
		require.Equal(t, once, Relink(once, links))
	})
}
