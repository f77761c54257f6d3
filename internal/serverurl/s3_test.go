package serverurl

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParse(t *testing.T) {
	bucket, err := ParseBucket("s3://key:a%2Fb+c@s3.example:9000/bucket/old?region=eu-west-1")
	require.NoError(t, err)
	require.Equal(t, &Bucket{Endpoint: "https://s3.example:9000/bucket/old/", Key: "key", Secret: "a/b+c", Region: "eu-west-1"}, bucket)
	for _, bad := range []string{
		"s3://host/bucket", "s3://key:secret@host", "s3://key:a/b@host/bucket", "https://key:secret@host/bucket",
		"s3://key:secret@host/bucket?tls=maybe", "s3://key:secret@host/bucket?secret=x",
	} {
		_, err := ParseBucket(bad)
		require.ErrorIs(t, err, errShape, bad)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("s3://key:secret@host/bucket/prefix?tls=false&region=x")
	f.Fuzz(func(t *testing.T, text string) {
		bucket, err := ParseBucket(text)
		if err != nil {
			require.ErrorIs(t, err, errShape)
			return
		}
		require.NotEmpty(t, bucket.Secret)
		require.True(t, strings.HasSuffix(bucket.Endpoint, "/"))
	})
}
