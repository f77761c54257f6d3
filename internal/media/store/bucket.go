package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"wfarchive/internal/serverurl"
)

// bucket keeps objects under a prefix in S3.
type bucket struct {
	client       minio.Core
	settings     *serverurl.Bucket
	name, prefix string
}

func openBucket(rawURL string) (*bucket, error) {
	settings, err := serverurl.ParseBucket(rawURL)
	if err != nil {
		return nil, err
	}
	endpoint, err := url.Parse(settings.Endpoint)
	if err != nil {
		return nil, errShape
	}
	// With keys and a region given, the client asks nothing of any other host.
	client, err := minio.NewCore(endpoint.Host, &minio.Options{
		Creds:  credentials.NewStaticV4(settings.Key, settings.Secret, ""),
		Secure: endpoint.Scheme == "https", Region: settings.Region, BucketLookup: minio.BucketLookupPath, MaxRetries: 3,
	})
	if err != nil {
		return nil, err
	}
	name, prefix, _ := strings.Cut(strings.TrimPrefix(endpoint.Path, "/"), "/")
	return &bucket{client: *client, settings: settings, name: name, prefix: prefix}, nil
}

func (b *bucket) String() string { return b.settings.Endpoint }

func (b *bucket) spoolDir() string { return os.TempDir() }

// spool unlinks its file at once, so that a crash leaves none of it.
func (b *bucket) spool() (*os.File, error) {
	file, err := os.CreateTemp(b.spoolDir(), "wfarchive-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (b *bucket) put(ctx context.Context, name string, spooled *os.File, size int64) error {
	// The parts of a large file are read straight from the disk. Not every store takes signed chunks.
	_, err := b.client.Client.PutObject(ctx, b.name, b.prefix+name, io.NewSectionReader(spooled, 0, size), size,
		minio.PutObjectOptions{DisableContentSha256: true})
	return b.explain(err)
}

func (b *bucket) size(ctx context.Context, name string) (int64, error) {
	info, err := b.client.StatObject(ctx, b.name, b.prefix+name, minio.StatObjectOptions{})
	return info.Size, b.explain(err)
}

func (b *bucket) open(ctx context.Context, name string, offset int64) (io.ReadCloser, error) {
	var options minio.GetObjectOptions
	if offset > 0 {
		if err := options.SetRange(offset, 0); err != nil {
			return nil, err
		}
	}
	body, _, _, err := b.client.GetObject(ctx, b.name, b.prefix+name, options)
	return body, b.explain(err)
}

func (b *bucket) remove(ctx context.Context, name string) error {
	return b.explain(b.client.RemoveObject(ctx, b.name, b.prefix+name, minio.RemoveObjectOptions{}))
}

func (b *bucket) list(ctx context.Context, folder string, visit func(string, int64) error) error {
	for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.prefix + folder, Recursive: true}) {
		if object.Err != nil {
			return b.explain(object.Err)
		}
		if err := visit(strings.TrimPrefix(object.Key, b.prefix), object.Size); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (b *bucket) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case minio.ToErrorResponse(err).Code == minio.NoSuchKey:
		return fs.ErrNotExist
	default:
		return fmt.Errorf("%s: %s", b, b.settings.Redact(err.Error()))
	}
}
