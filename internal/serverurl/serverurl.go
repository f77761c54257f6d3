// Package serverurl reads what all server URLs share, such as their TLS parameters.
package serverurl

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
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

// TLSConfig takes tls, tls-ca, tls-cert and tls-key out of a URL's parameters.
// It returns nil if none of them asks for TLS.
func TLSConfig(params url.Values) (*tls.Config, error) {
	take := func(name string) string {
		defer params.Del(name)
		return params.Get(name)
	}
	mode, ca, cert, key := strings.ToLower(take("tls")), take("tls-ca"), take("tls-cert"), take("tls-key")
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	switch mode {
	case "true":
	case "skip-verify":
		config.InsecureSkipVerify = true
	case "", "false":
		if ca+cert+key == "" {
			return nil, nil
		}
		if mode == "false" {
			return nil, fmt.Errorf("tls=false contradicts tls-ca, tls-cert and tls-key: remove one side")
		}
	default:
		return nil, fmt.Errorf("tls=%s is unknown: use true, false or skip-verify", mode)
	}
	if ca != "" {
		pem, err := readPEM(ca)
		if err != nil {
			return nil, fmt.Errorf("tls-ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("tls-ca: %s holds no PEM certificate", ca)
		}
	}
	if cert+key != "" {
		pair, err := KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("tls-cert and tls-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// KeyPair reads a certificate and its key, each a PEM file.
func KeyPair(certFile, keyFile string) (tls.Certificate, error) {
	cert, err := readPEM(certFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := readPEM(keyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(cert, key)
}

// readPEM drops a byte order mark, which would hide the block that follows it.
func readPEM(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	return bytes.ReplaceAll(text, []byte("\uFEFF"), nil), err
}
