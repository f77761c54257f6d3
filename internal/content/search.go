package content

import "strings"

// SearchText is all that an auditor may find the message by, a part on each line: a recall's
// original too, so no user's search may use it. It begins with the payload's searchable
// content, and for plain text, pictures and files it is nothing more.
func (c Content) SearchText() string {
	var more lines
	more.addParts(&c)
	switch {
	case more == nil:
		return c.searchable
	case c.searchable == "":
		return string(more[1:])
	default:
		return c.searchable + string(more)
	}
}

// lines has a line break before each part.
type lines []byte

func (s *lines) add(part string) {
	if part != "" {
		*s = append(append(*s, '\n'), part...)
	}
}

// addParts leaves out what the searchable content already says.
func (s *lines) addParts(c *Content) {
	for _, part := range [...]string{c.Title, c.Text, c.Address} {
		if !strings.HasSuffix(c.searchable, part) {
			s.add(part)
		}
	}
	for _, field := range c.Fields {
		// An unknown kind's names are a programmer's, which nobody saw.
		if c.Kind != Unknown {
			s.add(field.Name)
		}
		s.add(field.Value)
	}
	for _, item := range c.inner() {
		s.add(item.SenderName)
		s.add(item.Content.searchable)
		s.addParts(&item.Content)
	}
}
