package fetch

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// maxURL is well above the 1,024 bytes that S3 allows a key, each escaped.
const maxURL = 8 << 10

var (
	// webURL splits off the path, which Wildfire does not escape.
	webURL = regexp.MustCompile(`^((?i:https?)://[^/?#\\@\s]+)(/[^\x00-\x1f\x7f]*)?$`)
	// plainURL means nothing to a shell, into which a suggestion is pasted.
	plainURL     = regexp.MustCompile(`^[\w.:/%-]+$`)
	percent      = regexp.MustCompile(`%([0-9a-fA-F]{2})?`)
	defaultPorts = map[string]string{"http": ":80", "https": ":443"}
)

// Prefixes are the places that files may be fetched from.
type Prefixes []*url.URL

// ParsePrefixes reads media_from. A prefix stands for a folder, with or without its last slash.
func ParsePrefixes(texts []string) (prefixes Prefixes, err error) {
	for i, text := range texts {
		if text = strings.TrimSpace(text); text == "" {
			continue
		}
		prefix := normalise(text)
		if prefix == nil || strings.ContainsAny(text, "?#*") {
			return nil, fmt.Errorf("entry %d of media_from must be the start of a URL, such as http://im.example.com/fs/, with no password, query or wildcard", i+1)
		}
		prefixes = append(prefixes, &url.URL{Scheme: prefix.Scheme, Host: prefix.Host, Path: strings.TrimSuffix(prefix.Path, "/") + "/"})
	}
	return prefixes, nil
}

// Strings gives the prefixes as ParsePrefixes takes them.
func (p Prefixes) Strings() (texts []string) {
	for _, prefix := range p {
		texts = append(texts, prefix.String())
	}
	return texts
}

// Of returns the prefix that a sender's URL lies under, or nothing.
func (p Prefixes) Of(text string) string {
	if prefix := p.over(normalise(text)); prefix != nil {
		return prefix.String()
	}
	return ""
}

func (p Prefixes) over(address *url.URL) *url.URL {
	if address == nil {
		return nil
	}
	for _, prefix := range p {
		if address.Scheme == prefix.Scheme && address.Host == prefix.Host && isUnder(address, prefix.Path) {
			return prefix
		}
	}
	return nil
}

// isUnder takes no escaped slash for one of the folder's own.
func isUnder(address *url.URL, folder string) bool {
	depth := strings.Count(folder, "/")
	segments := strings.SplitAfter(address.EscapedPath(), "/")
	start, _ := url.PathUnescape(strings.Join(segments[:min(depth, len(segments))], ""))
	return len(segments) > depth && start == folder
}

// Suggest returns the prefix that would cover a URL and its like: its host, and any first folder.
func Suggest(text string) string {
	address := normalise(text)
	if address == nil {
		return ""
	}
	prefix := url.URL{Scheme: address.Scheme, Host: address.Host, Path: "/"}
	if first, _, isFolder := strings.Cut(strings.TrimPrefix(address.Path, "/"), "/"); isFolder {
		prefix.Path += first + "/"
	}
	return plainURL.FindString(prefix.String())
}

// normalise reads a URL as a browser does, and gives the very address that is judged and then
// requested. It gives nil for one that servers could read in several ways.
func normalise(text string) *url.URL {
	parts := webURL.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil || len(text) > maxURL {
		return nil
	}
	rest, _, _ := strings.Cut(parts[2], "#")
	path, query, _ := strings.Cut(rest, "?")
	address, err := url.Parse(parts[1] + escapeStray(path))
	if err != nil {
		return nil
	}
	address = address.ResolveReference(new(url.URL))
	address.Host = strings.TrimSuffix(strings.ToLower(address.Host), defaultPorts[address.Scheme])
	address.RawQuery = escapeStray(query)
	if climbs(address.Path) {
		return nil
	}
	return address
}

// escapeStray escapes what no URL may hold, and leaves alone what is escaped already.
func escapeStray(text string) string {
	text = percent.ReplaceAllStringFunc(text, func(escape string) string {
		if escape == "%" {
			return "%25"
		}
		return escape
	})
	var escaped strings.Builder
	for _, b := range []byte(text) {
		if b <= ' ' || b > '~' || strings.IndexByte("\"<>\\^`{|}", b) >= 0 {
			fmt.Fprintf(&escaped, "%%%02X", b)
		} else {
			escaped.WriteByte(b)
		}
	}
	return escaped.String()
}

// climbs finds a ".." in disguise. Some servers decode twice, take a backslash for a slash,
// or drop what follows a semicolon.
func climbs(path string) bool {
	const mostDecodings = 4
	for range mostDecodings {
		decoded, _ := url.PathUnescape(escapeStray(path))
		if decoded == path {
			return slices.ContainsFunc(strings.FieldsFunc(path, isSlash), isParent)
		}
		path = decoded
	}
	return true
}

func isSlash(r rune) bool { return r == '/' || r == '\\' }

func isParent(segment string) bool {
	if end := strings.IndexAny(segment, ";?#\x00"); end >= 0 {
		segment = segment[:end]
	}
	return strings.TrimSpace(segment) == ".."
}

// readings lists the addresses that a URL may mean. Wildfire's own store puts a file's name into
// the URL as it is, so "50%25 #1.txt" may be just that.
func readings(text string) (addresses []*url.URL) {
	usual := normalise(text)
	if usual == nil {
		return nil
	}
	parts := webURL.FindStringSubmatch(strings.TrimSpace(text))
	literal := normalise(parts[1] + (&url.URL{Path: parts[2]}).EscapedPath())
	if literal == nil || literal.Path == usual.Path {
		return []*url.URL{usual}
	}
	return []*url.URL{usual, literal}
}
