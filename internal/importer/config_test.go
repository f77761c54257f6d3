package importer

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"wfarchive/internal/config"
	"wfarchive/internal/importer/spring"
)

// convert writes files, each a name and its text, and converts the first.
// Whatever it prints must load as our settings.
func convert(t *testing.T, environment []string, files ...string) (printed string, loaded *config.Config, err error) {
	t.Helper()
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		require.NoError(t, os.WriteFile(filepath.Join(dir, files[i]), []byte(files[i+1]), 0o600))
	}
	properties, err := spring.Load(filepath.Join(dir, files[0]), nil, environment)
	if err != nil {
		return "", nil, err
	}
	if printed, err = ConvertConfig(properties); err != nil {
		return "", nil, err
	}
	loaded = config.New()
	loaded.File = filepath.Join(dir, "converted")
	require.NoError(t, os.WriteFile(loaded.File, []byte(printed), 0o600))
	require.NoError(t, loaded.Load(nil), printed)
	return printed, loaded, nil
}

func sample(t testing.TB, name string) string {
	text, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	return string(text)
}

func TestBothFormsAsPeopleSaveThem(t *testing.T) {
	want, c, err := convert(t, nil, "application.properties", sample(t, "application.properties"))
	require.NoError(t, err)
	require.Equal(t, []string{
		"mysql://reader:p%40ss%2Fw%3Ard@db.internal:3307/wfchat", "clickhouse://default:0123@ch.internal:9000/wfarchive",
		"0.0.0.0:8090", "http://im.internal:18080", "012345", "22:00-06:00", "",
	}, []string{c.SourceURL, c.ClickHouseURL, c.Listen, c.IMAdminURL, c.IMSecret, c.BackfillWindow.String(), c.BackfillSince.String()})
	for _, said := range []string{"NEW database", "--from 'clickhouse://default:PASSWORD@ch.internal:9000/wfchat'", "OLDER", `"CH_PASSWORD"`,
		"no longer apply:\n# - archive.task.batch-size\n# - spring.application.name\n"} {
		require.Contains(t, want, said)
	}
	for _, name := range []string{"application.properties", "application.yml"} {
		text := sample(t, name)
		wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		require.NoError(t, err)
		for _, saved := range []string{
			text, wide, "\ufeff" + strings.ReplaceAll(text, "\n", " \r\n\r\n"),
			strings.NewReplacer("admin-url", "adminUrl", "port", "port\u00a0", "quiet-time-", "QUIET_TIME_", "归档", "\xb9\xe9\xb5\xb5").Replace(text),
		} {
			got, _, err := convert(t, nil, name, saved)
			require.NoError(t, err)
			require.Equal(t, want, got)
		}
	}
}

func TestURLs(t *testing.T) {
	const mysql, mongo, clickHouse = "archive.mysql.url=", "archive.source-type=MongoDB\narchive.mongodb.uri=", "archive.clickhouse.url="
	for text, want := range map[string]string{
		mysql + "jdbc:mysql://db/im?user=a&password=b%26c&useSSL=true":    "mysql://a:b&c@db:3306/im?tls=skip-verify",
		mysql + "jdbc:mariadb://[::1]:3310/im?sslMode=VERIFY_IDENTITY":    "mysql://root@[::1]:3310/im?tls=true",
		mysql + "jdbc:mysql:loadbalance://one:1,two:2/im?useSSL=false":    "mysql://root@one:1/im",
		mongo + "mongodb://u:p%40@one:1,two:2/wfchat?replicaSet=rs":       "mongodb://u:p%40@one:1,two:2/wfchat?replicaSet=rs",
		mongo + "mongodb://u:p@db\narchive.mongodb.database=im":           "mongodb://u:p@db/im?authSource=admin",
		mongo + "mongodb+srv://db/?w=1":                                   "mongodb+srv://db/wfchat?w=1",
		clickHouse + "jdbc:ch:https://ch/old":                             "clickhouse://default@ch:9440/wfarchive?tls=true",
		clickHouse + "jdbc:clickhouse://ch:18123/wfarchive?user=u&ssl=no": "clickhouse://u@ch:9000/wfarchive2",
	} {
		_, c, err := convert(t, nil, "application.properties", text)
		require.NoError(t, err, text)
		require.Equal(t, want, c.SourceURL+c.ClickHouseURL)
	}
}

func TestProfilesAndPlaceholders(t *testing.T) {
	const base = "im.admin-url=http://im\nim.secret=base\n"
	for want, files := range map[string][]string{
		"set":     {"a.properties", base + "im.secret=${SECRET:fallback}"},
		"self":    {"a.properties", base + "im.secret=${IM_SECRET:self}"},
		"a:b-set": {"a.properties", base + "im.secret=${UNSET:${other}}-${secret}\nother=a:b"},
		"later":   {"a.properties", base + "spring.profiles.active=${P:prod}\n#---\nspring.config.activate.on-profile=prod & !dev\nim.secret=later"},
		"base":    {"a.properties", base + "#---\nspring.config.activate.on-profile=prod\nim.secret=${UNSET}", "a-prod.yml", "im.secret: no"},
		"beside":  {"a.properties", base + "spring.profiles.active=prod\nspring.profiles.group.prod=db", "a-db.yml", "im.secret: beside"},
		"old":     {"a.yaml", "spring.profiles.active: [a, b]\nim: {admin-url: x, secret: s}\n---\nspring: {profiles: b}\nim.secret: old\n---\n"},
		"own":     {"a.yaml", "d: &d {admin-url: x, secret: merged}\nim: {secret: own, <<: *d}"},
	} {
		_, c, err := convert(t, []string{"SECRET=set"}, files...)
		require.NoError(t, err, want)
		require.Equal(t, want, c.IMSecret)
	}
}

func TestAProfileMayEmptyAValue(t *testing.T) {
	_, c, err := convert(t, nil, "a.yml", "spring.profiles.active: prod\narchive.clickhouse: {url: 'jdbc:ch://ch/old', password: dev}",
		"a-prod.yml", "archive:\n  clickhouse:\n    password:\n")
	require.NoError(t, err)
	require.Equal(t, "clickhouse://default@ch:9000/wfarchive", c.ClickHouseURL)
}

func TestHTTPSIsNeverOpenedAsPlainHTTP(t *testing.T) {
	_, c, err := convert(t, nil, "a.properties", "im.secret=x\nserver.ssl.key-store=store.p12")
	require.NoError(t, err)
	require.Equal(t, "127.0.0.1:8088", c.Listen)
}

func TestBadFilesNameTheCauseAndNoPassword(t *testing.T) {
	for want, file := range map[string][]string{
		"none of the original's": {"a.properties", "colour=blue"},
		`"UNSET", which is not`:  {"a.properties", "im.secret=${UNSET}"},
		"circle":                 {"a.properties", "im.secret=${a}${a}\na=${im.secret}"},
		"jdbc:mysql://":          {"a.properties", "archive.mysql.url=jdbc:postgresql://u:hunter2@db/im"},
		"no database":            {"a.properties", "archive.mysql.url=jdbc:mysql://db?password=hunter2"},
		"mysql or mongodb":       {"a.properties", "archive.source-type=oracle"},
		"UTF-8":                  {"a.properties", "im.secret=hunter2\xb9"},
		"over 1 MB":              {"a.properties", strings.Repeat("#\n", 1<<20)},
		"aliases":                {"a.yml", "a: &a [*a, *a]"},
		"unknown anchor":         {"a.yml", "im:\n  secret: *hunter2"},
		"line 2":                 {"a.yml", "im:\n\tsecret: hunter2"},
	} {
		_, _, err := convert(t, nil, file...)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func FuzzConvertConfig(f *testing.F) {
	f.Add(sample(f, "application.properties"), false)
	f.Add(sample(f, "application.yml"), true)
	f.Fuzz(func(t *testing.T, text string, isYAML bool) {
		_, _, _ = convert(t, nil, map[bool]string{false: "a.properties", true: "a.yml"}[isYAML], text)
	})
}
