package serverurl

import (
	"cmp"
	"errors"
	"net/url"
	"strings"
)

// Nothing of a bad URL is quoted, since its secret could be anywhere in it.
var errShape = errors.New("write it as s3://key:secret@host/bucket/prefix, with each / in the secret as %2F; " +
	"the parameters are region=NAME and tls=false")

// Bucket is a prefix in a bucket, and the keys to it.
type Bucket struct {
	// Endpoint is an HTTP URL that ends with a slash, and holds no secret.
	Endpoint    string
	Key, Secret string
	Region      string
}

// ParseBucket reads s3://key:secret@host/bucket/prefix.
func ParseBucket(rawURL string) (*Bucket, error) {
	parsed, params, err := Parse(rawURL)
	if err != nil || parsed.Scheme != "s3" || parsed.Host == "" || strings.Trim(parsed.Path, "/") == "" {
		return nil, errShape
	}
	secret, _ := parsed.User.Password()
	scheme := map[string]string{"": "https", "true": "https", "false": "http"}[strings.ToLower(params.Get("tls"))]
	region := cmp.Or(params.Get("region"), "us-east-1")
	params.Del("tls")
	params.Del("region")
	if parsed.User.Username() == "" || secret == "" || scheme == "" || len(params) > 0 {
		return nil, errShape
	}
	endpoint := url.URL{Scheme: scheme, Host: parsed.Host, Path: "/" + strings.Trim(parsed.Path, "/") + "/"}
	return &Bucket{Endpoint: endpoint.String(), Key: parsed.User.Username(), Secret: secret, Region: region}, nil
}

// Redact takes the secret out of a server's message.
func (b *Bucket) Redact(message string) string {
	return strings.ReplaceAll(message, b.Secret, "[hidden]")
}
