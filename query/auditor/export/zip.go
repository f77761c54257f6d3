package export

import (
	"archive/zip"
	"compress/flate"
	"context"
	"io"
	"time"

	"wfarchive/query/auditor"
)

type zipped struct{ *zip.Writer }

// ToZip streams the export as one file. After a failure that has neither a
// manifest nor a directory, so it does not open.
func (e *Export) ToZip(ctx context.Context, to io.Writer) error {
	z := zipped{zip.NewWriter(to)}
	z.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) { return flate.NewWriter(w, flate.BestSpeed) })
	if err := e.write(ctx, z, nil); err != nil {
		return err
	}
	file, err := z.create(ManifestName)
	if err != nil {
		return err
	}
	if err := writeJSON(file, e.manifest); err != nil {
		return err
	}
	return z.Close()
}

func (z zipped) create(name string) (io.Writer, error) {
	header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: time.Now()}
	header.SetMode(fileMode)
	return z.CreateHeader(header)
}

func (zipped) closed(Manifest, *auditor.Key) error { return nil }
