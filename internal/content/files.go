package content

import (
	"iter"
	"strconv"
)

// File is an address that a message names. It is the sender's text, and may lead anywhere.
type File struct {
	URL string
	// Name and Size are what the sender says of a file. Other kinds have neither.
	Name string
	Size int64
	// Kind is that of the content which names it. A Forward's file is its whole list.
	Kind Kind
	// Path leads to the address in the content's JSON, as "url" or "items/2/content/picture" do.
	Path string
	// Recalled means that it is inside a recall's original, which no user may read.
	Recalled bool
}

// Files lists the attached files, covers and portraits, at any depth. Where a link leads is not one.
func (c Content) Files() []File { return c.appendFiles(nil, "", false) }

func (c *Content) appendFiles(files []File, path string, recalled bool) []File {
	if c.URL != "" {
		file := File{URL: c.URL, Kind: c.Kind, Path: path + "url", Recalled: recalled}
		if c.Kind == Attachment {
			file.Name, file.Size = c.Title, c.Size
		}
		files = append(files, file)
	}
	if c.Picture != "" {
		files = append(files, File{URL: c.Picture, Kind: c.Kind, Path: path + "picture", Recalled: recalled})
	}
	for at, item := range c.Inner() {
		files = item.Content.appendFiles(files, path+at, recalled || c.Original != nil)
	}
	return files
}

// Inner gives the items directly inside, each with the Path that leads to its content.
func (c *Content) Inner() iter.Seq2[string, *Item] {
	return func(yield func(string, *Item) bool) {
		if c.Quote != nil && !yield("quote/content/", c.Quote) || c.Original != nil && !yield("original/content/", c.Original) {
			return
		}
		for i := range c.Items {
			if !yield("items/"+strconv.Itoa(i)+"/content/", &c.Items[i]) {
				return
			}
		}
	}
}
