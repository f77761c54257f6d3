package serverurl

import (
	"errors"
	"net/url"
	"strings"
)

// Parse reads a server's URL and its parameters, and quotes none of it in an error.
func Parse(rawURL string) (*url.URL, url.Values, error) {
	parsed, err := url.Parse(strings.TrimSpace(rawURL))
	// A bare "/", "?" or "#" moves the rest of a password into a part that is printed.
	if err != nil || strings.Contains(parsed.EscapedPath()+parsed.RawQuery+parsed.Fragment, "@") {
		return nil, nil, errors.New("percent-encode special characters in the password")
	}
	// A pair that was dropped in silence might be the one that asks for TLS.
	params, err := url.ParseQuery(parsed.RawQuery)
	if err != nil {
		return nil, nil, errors.New("join its parameters with &, and percent-encode any ; or % in them")
	}
	return parsed, params, nil
}
