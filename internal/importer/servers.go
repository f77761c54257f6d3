package importer

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strings"
)

// address is a JDBC or MongoDB URL. net/url cannot read their lists of hosts.
type address struct {
	scheme, userInfo, hosts, database, query string
}

var addressPattern = regexp.MustCompile(`^([\w:+]+)://(?:([^/?]*)@)?([\w.:,\[\]-]+)(?:/([^?/@]*)/?)?(?:\?(.*))?$`)

// address reads a key that must have one of the schemes. Its error leaves out
// the value, which may hold a password.
func (c *conversion) address(key, example string, schemes ...string) (a address, found bool) {
	value := c.get(key)
	if value == "" {
		return a, false
	}
	if parts := addressPattern.FindStringSubmatch(value); parts != nil {
		a = address{strings.ToLower(parts[1]), parts[2], parts[3], parts[4], parts[5]}
		for _, scheme := range schemes {
			if strings.HasPrefix(a.scheme, scheme) {
				return a, true
			}
		}
	}
	c.fail(fmt.Errorf("%s cannot be read: write it as %s", key, example))
	return a, false
}

func (a address) param(name string) string {
	for pair := range strings.SplitSeq(a.query, "&") {
		if key, value, _ := strings.Cut(pair, "="); strings.EqualFold(key, name) {
			return unescaped(value)
		}
	}
	return ""
}

func unescaped(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

// server starts our URL for a JDBC address.
func (c *conversion) server(scheme string, a address, defaultUser string) url.URL {
	prefix := "archive." + scheme
	user, password, _ := strings.Cut(a.userInfo, ":")
	user = cmp.Or(c.get(prefix+".username"), a.param("user"), unescaped(user), defaultUser)
	password = cmp.Or(c.get(prefix+".password"), a.param("password"), unescaped(password))
	first, _, several := strings.Cut(a.hosts, ",")
	if several {
		c.decide("%s.url names several servers, and only the first was kept.", prefix)
	}
	server := url.URL{Scheme: scheme, User: url.UserPassword(user, password), Host: first, Path: "/" + unescaped(a.database)}
	if password == "" {
		server.User = url.User(user)
		c.decide("The file has no %s.password: add one to the URL if the account needs it.", prefix)
	}
	return server
}

func (c *conversion) source() {
	switch kind := c.get("archive.source-type"); strings.ToLower(kind) {
	case "", "mysql":
		c.mysql()
	case "mongodb":
		c.mongo()
	default:
		c.fail(fmt.Errorf("archive.source-type is %q: write mysql or mongodb", kind))
	}
	if c.to.SourceURL == "" {
		c.decide("The file does not name Wildfire's database: add source_url.")
	}
}

func (c *conversion) mysql() {
	const example = "jdbc:mysql://host:3306/wfchat"
	a, found := c.address("archive.mysql.url", example, "jdbc:mysql", "jdbc:mariadb")
	if !found {
		return
	}
	if a.database == "" {
		c.fail(fmt.Errorf("archive.mysql.url names no database: write it as %s", example))
	}
	source := c.server("mysql", a, "root")
	source.Host = net.JoinHostPort(source.Hostname(), cmp.Or(source.Port(), "3306"))
	mode := strings.ToLower(a.param("sslMode"))
	isTrue := func(name string) bool { return mode == "" && strings.EqualFold(a.param(name), "true") }
	switch {
	case strings.HasPrefix(mode, "verify"), isTrue("verifyServerCertificate"):
		source.RawQuery = "tls=true"
		c.decide("If MySQL's certificate is from a private authority, add tls-ca=FILE to source_url.")
	case mode == "required", mode == "trust", isTrue("useSSL"), isTrue("requireSSL"):
		source.RawQuery = "tls=skip-verify"
	}
	c.to.SourceURL = source.String()
	c.decide("wfarchive reads MySQL's binary log, so its account needs REPLICATION SLAVE and REPLICATION CLIENT too. `wfarchive doctor` checks this.")
}

func (c *conversion) mongo() {
	a, found := c.address("archive.mongodb.uri", "mongodb://user:password@host:27017/wfchat", "mongodb")
	if !found {
		return
	}
	database := url.PathEscape(cmp.Or(c.get("archive.mongodb.database"), "wfchat"))
	c.to.SourceURL = a.scheme + "://"
	if a.userInfo != "" {
		c.to.SourceURL += a.userInfo + "@"
		// The account stays in the database that the URI named.
		if home := cmp.Or(a.database, "admin"); home != database && a.param("authSource") == "" {
			a.query = strings.TrimPrefix(a.query+"&authSource="+home, "&")
		}
	}
	c.to.SourceURL += strings.TrimSuffix(a.hosts+"/"+database+"?"+a.query, "?")
	c.decide("wfarchive follows a change stream, so MongoDB must be a replica set; one member is enough. `wfarchive doctor` checks this.")
}

var nativePorts = map[string]string{"8123": "9000", "8443": "9440", "9000": "9000", "9440": "9440"}

func (c *conversion) clickHouse() {
	a, found := c.address("archive.clickhouse.url", "jdbc:clickhouse://host:8123/wfchat", "jdbc:clickhouse", "jdbc:ch")
	if !found {
		c.decide("The file does not name ClickHouse: add clickhouse_url with a NEW database, or leave it out for the embedded engine.")
		return
	}
	old := c.server("clickhouse", a, "default")
	port, native := old.Port(), "9000"
	if strings.HasSuffix(a.scheme, "https") || strings.EqualFold(a.param("ssl"), "true") || nativePorts[port] == "9440" {
		native, old.RawQuery = "9440", "tls=true"
	}
	if port != "" && nativePorts[port] == "" {
		c.decide("wfarchive uses ClickHouse's native port, not HTTP. Yours is not on the usual ports (%s), so check that %s is right.", port, native)
	}
	old.Host = net.JoinHostPort(old.Hostname(), native)
	old.Path = "/" + cmp.Or(unescaped(a.database), a.param("database"), "default")
	fresh := old
	if fresh.Path = "/wfarchive"; fresh.Path == old.Path {
		fresh.Path += "2"
	}
	c.to.ClickHouseURL = fresh.String()
	if _, secret := old.User.Password(); secret {
		old.User = url.UserPassword(old.User.Username(), "PASSWORD")
	}
	c.decide("clickhouse_url names a NEW database, because both programs use the same table names. It is made at the first start. "+
		"Copy the old one with: wfarchive import archive --from '%s'", strings.ReplaceAll(old.String(), "'", "%27"))
}
