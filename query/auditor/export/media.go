package export

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"wfarchive/internal/media/store"
	"wfarchive/query/auditor"
)

// mediaFolder holds the pictures, voice, video and files that the messages name.
const mediaFolder = "files"

// Media is one of those, once however many messages name it.
type Media struct {
	Name   string     `json:"name"`
	Bytes  int64      `json:"bytes"`
	SHA256 store.Hash `json:"sha256"`
}

// harmless are the extensions that no double click runs, and no browser takes for a page.
var harmless = strings.Fields(`.jpg .jpeg .png .gif .webp .bmp .heic .tif .tiff .mp3 .amr .aac .m4a .wav .ogg .opus .mp4 .mov .webm .avi .mkv .3gp
	.pdf .ofd .txt .csv .json .log .md .doc .docx .xls .xlsx .ppt .pptx .wps .et .dps .odt .ods .odp .zip .rar .7z .gz .tar .dwg`)

var extensions = map[string]string{
	"image/png": ".png", "image/jpeg": ".jpg", "image/gif": ".gif", "image/webp": ".webp", "image/bmp": ".bmp",
	"audio/mpeg": ".mp3", "audio/wave": ".wav", "video/mp4": ".mp4", "video/webm": ".webm",
}

// mediaName takes nothing from the sender but a harmless extension.
func mediaName(file auditor.File) string {
	extension := strings.ToLower(path.Ext(file.Name))
	if !slices.Contains(harmless, extension) {
		extension = cmp.Or(extensions[file.Type], ".bin")
	}
	return mediaFolder + "/" + file.SHA256.String() + extension
}

// noteMedia tells a version where its files will be, and adds the new ones to a part's.
func (e *Export) noteMedia(p *part, v *auditor.Version) {
	for i := range v.Files {
		file := &v.Files[i]
		switch {
		case e.manifest.Request.NoFiles:
		case file.File == nil:
			e.manifest.MediaNotKept++
		default:
			file.Exported = mediaName(*file)
			if !e.hasMedia[file.Exported] {
				e.hasMedia[file.Exported] = true
				p.media = append(p.media, Media{file.Exported, file.Bytes, file.SHA256})
			}
		}
	}
}

// writeMedia follows a part's messages, since a zip takes one file at a time.
func (e *Export) writeMedia(ctx context.Context, to destination, p *part) error {
	for _, file := range p.media {
		out, err := to.create(file.Name)
		if err == nil {
			err = e.files.CopyTo(ctx, out, store.File{SHA256: file.SHA256, Bytes: file.Bytes})
		}
		if err != nil {
			return fmt.Errorf("copy a message's file: %w", err)
		}
		e.manifest.Media = append(e.manifest.Media, file)
		e.MediaProgress(int64(len(e.manifest.Media)))
	}
	return nil
}

func namesOf(files []Media) map[string]bool {
	names := make(map[string]bool, len(files))
	for _, file := range files {
		names[file.Name] = true
	}
	return names
}

func exportedNames(v auditor.Version) string {
	var names []string
	for _, file := range v.Files {
		if file.Exported != "" {
			names = append(names, file.Exported)
		}
	}
	return strings.Join(names, " ")
}
