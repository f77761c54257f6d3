// Package importer brings over the settings and the data of the vendor's
// archive-server, which wfarchive replaces.
package importer

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"wfarchive/internal/config"
	"wfarchive/internal/importer/spring"
)

// settings are ours, in the order in which they are printed.
type settings struct {
	SourceURL      string `yaml:"source_url,omitempty"`
	ClickHouseURL  string `yaml:"clickhouse_url,omitempty"`
	Listen         string `yaml:"listen"`
	TLSCert        string `yaml:"tls_cert,omitempty"`
	TLSKey         string `yaml:"tls_key,omitempty"`
	IMAdminURL     string `yaml:"im_admin_url,omitempty"`
	IMSecret       string `yaml:"im_secret,omitempty"`
	BackfillWindow string `yaml:"backfill_window,omitempty"`
}

type conversion struct {
	from      *spring.Properties
	to        settings
	decisions []string
	// recognised is set by any key that only the original has.
	recognised bool
	err        error
}

// ConvertConfig returns our settings file. Its comments list what the operator
// must decide and the keys that no longer apply.
func ConvertConfig(from *spring.Properties) (string, error) {
	c := &conversion{from: from}
	c.source()
	c.clickHouse()
	c.listener()
	c.im()
	c.schedule()
	c.decide("/api/admin and the console now need a token: add admin_token to use them.")
	if imported := c.get("spring.config.import"); imported != "" {
		c.decide("spring.config.import was not followed: check what it sets.")
	}
	if len(from.Defaulted) > 0 {
		c.decide("The variables %q are not set here, so their defaults were used. If the original runs with them, set them and convert again.", from.Defaulted)
	}
	if c.err != nil {
		return "", c.err
	}
	if !c.recognised {
		return "", errors.New("the file sets none of the original's archive.* and im.* keys: " +
			"give its application.properties or application.yml, and --profile if they are under one")
	}
	return c.print()
}

func (c *conversion) get(key string) string {
	value, err := c.from.Get(key)
	c.fail(err)
	c.recognised = c.recognised || value != "" && (strings.HasPrefix(key, "archive.") || strings.HasPrefix(key, "im."))
	return value
}

func (c *conversion) fail(err error) { c.err = cmp.Or(c.err, err) }

func (c *conversion) decide(format string, args ...any) {
	c.decisions = append(c.decisions, fmt.Sprintf(format, args...))
}

// isOff knows Spring's spellings of false.
func isOff(value string) bool {
	return slices.Contains([]string{"false", "no", "off", "0"}, strings.ToLower(value))
}

func (c *conversion) listener() {
	host, port := cmp.Or(c.get("server.address"), "0.0.0.0"), cmp.Or(c.get("server.port"), "8088")
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		c.fail(fmt.Errorf("server.port is %q: write a number up to 65535", port))
	}
	cert, key, store := c.get("server.ssl.certificate"), c.get("server.ssl.certificate-private-key"), c.get("server.ssl.key-store")+c.get("server.ssl.bundle")
	switch {
	case isOff(c.get("server.ssl.enabled")) || cert+key+store == "":
	case cert != "" && key != "" && !strings.HasPrefix(cert, "classpath:"):
		c.to.TLSCert, c.to.TLSKey = strings.TrimPrefix(cert, "file:"), strings.TrimPrefix(key, "file:")
	default:
		c.decide("The original served HTTPS from a key store. Export it as PEM files, name them in tls_cert and tls_key, then change listen from loopback to %s.", host)
		host = "127.0.0.1"
	}
	c.to.Listen = net.JoinHostPort(host, port)
	c.decide("listen keeps the original's port, so that the apps need no change. To run both for a while, choose another.")
	if prefix := c.get("server.servlet.context-path"); strings.Trim(prefix, "/") != "" {
		c.decide("The original served under %s, and wfarchive serves at the root: strip that prefix in your reverse proxy.", prefix)
	}
}

func (c *conversion) im() {
	if address, secret := c.get("im.admin-url"), c.get("im.secret"); address != "" && secret != "" {
		c.to.IMAdminURL, c.to.IMSecret = address, secret
		return
	}
	c.decide("The file lacks im.admin-url or im.secret: add im_admin_url and im_secret, or users cannot sign in.")
}

func (c *conversion) schedule() {
	if isOff(c.get("archive.task.enabled")) {
		c.decide("This was a query node: start it with `wfarchive query`, and `wfarchive run` on the node that synced.")
	}
	if start, end := c.get("archive.task.quiet-time-start"), c.get("archive.task.quiet-time-end"); start+end != "" {
		var window config.Window
		if err := window.Set(minutes(cmp.Or(start, "02:00")) + "-" + minutes(cmp.Or(end, "06:00"))); err != nil {
			c.decide("The quiet time was not carried over, because %v.", err)
		} else if c.to.BackfillWindow = window.String(); c.to.BackfillWindow != "" {
			c.decide("The quiet time became backfill_window, which holds back only the copy of existing history. " +
				"New messages are archived at all hours. Remove it to copy at once.")
		}
	}
	if days := c.get("archive.task.sync-history-days"); days != "" && days != "0" {
		c.decide("sync-history-days=%s archived only messages OLDER than that. wfarchive archives all of them. "+
			"backfill_since means the opposite, so it is left unset.", days)
	}
	if isOff(c.get("archive.task.sync-group-enabled")) {
		c.decide("Super groups were left out. wfarchive always archives them.")
	}
}

// minutes cuts the seconds from a time of day.
func minutes(clock string) string {
	parts := strings.Split(clock, ":")
	return strings.Join(parts[:min(2, len(parts))], ":")
}

func (c *conversion) print() (string, error) {
	values, err := yaml.Marshal(c.to)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	out.WriteString("# Settings for `wfarchive run --config FILE`. They hold passwords: keep the file private.\n")
	out.Write(values)
	list := func(heading string, items []string) {
		if len(items) > 0 {
			fmt.Fprintf(&out, "\n# %s\n", heading)
		}
		for _, item := range items {
			fmt.Fprintf(&out, "# - %s\n", strings.Map(printable, item))
		}
	}
	list("To decide:", c.decisions)
	list("These keys no longer apply:", c.from.Unasked())
	return out.String(), nil
}

// printable keeps text from the file inside its comment.
func printable(r rune) rune {
	if strconv.IsPrint(r) {
		return r
	}
	return ' '
}
