package e2e

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/stack"
	"wfarchive/internal/dev/testenv"
	"wfarchive/internal/engine"
	"wfarchive/internal/freeport"
)

// authority is a private CA, and one certificate of its signing for 127.0.0.1.
type authority struct {
	// ca and pair are PEM files; pair holds the key and the certificate.
	ca, pair string
	// config serves the certificate, and trusts the CA.
	config *tls.Config
}

func newAuthority(t *testing.T) authority {
	t.Helper()
	issue := func(template, parent *x509.Certificate, parentKey *ecdsa.PrivateKey) ([]byte, *ecdsa.PrivateKey) {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		require.NoError(t, err)
		if parentKey == nil {
			parentKey = key
		}
		template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
		der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), parentKey)
		require.NoError(t, err)
		return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), key
	}
	root := &x509.Certificate{Subject: pkix.Name{CommonName: rand.Text()}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	rootPEM, rootKey := issue(root, root, nil)
	leafPEM, leafKey := issue(&x509.Certificate{Subject: pkix.Name{CommonName: "server"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}, root, rootKey)
	keyDER, err := x509.MarshalPKCS8PrivateKey(leafKey)
	require.NoError(t, err)
	pairPEM := append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), leafPEM...)

	dir := t.TempDir()
	a := authority{ca: filepath.Join(dir, "ca.pem"), pair: filepath.Join(dir, "pair.pem")}
	require.NoError(t, os.WriteFile(a.ca, rootPEM, 0o600))
	require.NoError(t, os.WriteFile(a.pair, pairPEM, 0o600))
	certificate, err := tls.X509KeyPair(pairPEM, pairPEM)
	require.NoError(t, err)
	a.config = &tls.Config{Certificates: []tls.Certificate{certificate}, RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	a.config.RootCAs.AppendCertsFromPEM(rootPEM)
	return a
}

// front ends TLS for a server that has no secure port, and returns its address.
func (a authority) front(t *testing.T, behind string) string {
	t.Helper()
	listener, err := tls.Listen("tcp", "127.0.0.1:0", a.config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_, _ = to.Close(), from.Close()
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			if server, err := new(net.Dialer).DialContext(t.Context(), "tcp", behind); err == nil {
				go pipe(client, server)
				go pipe(server, client)
			}
		}
	}()
	return listener.Addr().String()
}

func reservePort(t *testing.T) freeport.Port {
	t.Helper()
	port, err := freeport.Reserve()
	require.NoError(t, err)
	t.Cleanup(func() { _ = port.Close() })
	return port
}

// secureKafka takes only SASL over TLS, and returns a URL that logs in with SCRAM.
func secureKafka(t *testing.T, a authority) string {
	t.Helper()
	const module = "listener.name.client.%s.sasl.jaas.config=org.apache.kafka.common.security."
	broker := testenv.PrivateKafka(t, stack.KafkaOptions{Properties: []string{
		"listener.security.protocol.map=CLIENT:SASL_SSL,CONTROLLER:PLAINTEXT,INTERNAL:PLAINTEXT",
		"ssl.keystore.type=PEM", "ssl.keystore.location=" + a.pair, "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512",
		fmt.Sprintf(module, "plain") + `plain.PlainLoginModule required user_archiver="` + stack.Password + `";`,
		fmt.Sprintf(module, "scram-sha-512") + "scram.ScramLoginModule required;",
	}})
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.DialTLSConfig(a.config),
		kgo.SASL(plain.Auth{User: "archiver", Pass: stack.Password}.AsMechanism()))
	require.NoError(t, err)
	defer client.Close()
	altered, err := kadm.NewClient(client).AlterUserSCRAMs(t.Context(), nil,
		[]kadm.UpsertSCRAM{{User: "archiver", Mechanism: kadm.ScramSha512, Iterations: 4096, Password: stack.Password}})
	require.NoError(t, err)
	require.NoError(t, altered.Error())
	return "kafka://archiver:" + stack.Password + "@" + broker.Addr() + "/wfarchive?tls-ca=" + a.ca
}

// requireRefusal gives one setting a wrong value. Doctor must name the cause in
// one line, and so must a role that cannot start without that server.
func requireRefusal(s *site, role, setting, value, cause string) {
	s.t.Helper()
	alone := s.with("SOURCE_URL", "", "STREAM_URL", "", "REDIS_URL", "", "CLICKHOUSE_URL", "", "DATA_DIR", s.t.TempDir(), setting, value)
	said := alone.run(1, "doctor").String()
	require.Regexp(s.t, "(?m)^FAIL .*"+cause, said)
	if role != "" {
		refusal := s.with(setting, value, "LISTEN", "127.0.0.1:0").run(2, role).Stderr
		require.Regexp(s.t, "^wfarchive: .*"+cause+".*\n$", refusal)
		said += refusal
	}
	require.NotContains(s.t, said, stack.Password)
}

// requireRefusals tries a URL with a CA that did not sign, and with a wrong password.
func requireRefusals(s *site, a authority, role, setting, badLogin string) {
	s.t.Helper()
	url := s.Settings[setting]
	requireRefusal(s, role, setting, strings.Replace(url, a.ca, newAuthority(s.t).ca, 1), "signed by unknown authority")
	if badLogin != "" {
		requireRefusal(s, role, setting, strings.Replace(url, stack.Password, stack.Password+"-mistyped", 1), badLogin)
	}
}

func TestEveryLinkTakesTLS(t *testing.T) {
	t.Parallel()
	a, redisPort := newAuthority(t), reservePort(t)
	mysql := testenv.PrivateMySQL(t, "--ssl-ca="+a.ca, "--ssl-cert="+a.pair, "--ssl-key="+a.pair)
	_, err := testenv.OpenMySQL(t, mysql.URL()).ExecContext(t.Context(), "CREATE USER archiver IDENTIFIED BY '"+stack.Password+
		"' REQUIRE X509; GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO archiver")
	require.NoError(t, err)
	testenv.PrivateRedis(t, "--tls-port", strconv.Itoa(redisPort.Number), "--tls-cert-file", a.pair, "--tls-key-file", a.pair, "--tls-auth-clients", "no")
	clickhouse := testenv.PrivateClickHouse(t, engine.Options{})

	s := newSite(t, mysql.URL(), sim.Options{},
		"SOURCE_URL", strings.Replace(mysql.URL(), "root", "archiver", 1)+"?tls-ca="+a.ca+"&tls-cert="+a.pair+"&tls-key="+a.pair,
		"STREAM_URL", secureKafka(t, a),
		"CLICKHOUSE_URL", strings.Replace(clickhouse.URL(), clickhouse.Addr(), a.front(t, clickhouse.Addr()), 1)+"?tls-ca="+a.ca,
		"REDIS_URL", "rediss://:"+stack.Password+"@"+redisPort.Addr()+"/0?tls-ca="+a.ca)
	s = s.with("IM_ADMIN_URL", "https://"+a.front(t, strings.TrimPrefix(s.im.URL, "http://"))+"?tls-ca="+a.ca)
	s.say("ann", "ben", "copied")
	node := s.start("run")
	s.awaitViews(node)
	s.say("ben", "ann", "followed")
	s.awaitViews(node)
	require.Contains(t, s.with("STREAM_URL", s.Settings["STREAM_URL"]+"&sasl=plain").run(0, "doctor").Stdout, "ok    Redis: answers")
	require.NotContains(t, node.Log(), stack.Password)

	requireRefusals(s, a, "ingest", "SOURCE_URL", "refused the user")
	requireRefusals(s, a, "sink", "STREAM_URL", "SASL_AUTHENTICATION_FAILED")
	requireRefusals(s, a, "query", "CLICKHOUSE_URL", "Authentication failed")
	requireRefusals(s, a, "", "REDIS_URL", "WRONGPASS")
	requireRefusals(s, a, "", "IM_ADMIN_URL", "")

	listen := reservePort(t).Addr()
	ctx, stop := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	serving.Go(func() { _, _ = s.With("LISTEN", listen, "TLS_CERT", a.pair, "TLS_KEY", a.pair).Run(ctx, "query") })
	defer serving.Wait()
	defer stop()
	ping := func(scheme string) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, scheme+"://"+listen+"/api/health/ping", http.NoBody)
		require.NoError(t, err)
		response, err := (&http.Transport{TLSClientConfig: a.config}).RoundTrip(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return errors.New(response.Status)
		}
		return nil
	}
	s.eventually(func() error { return ping("https") })
	require.Error(t, ping("http"))
}

func TestMongoDBTakesTLS(t *testing.T) {
	t.Parallel()
	a := newAuthority(t)
	// The simulator writes in plain text; a client that asks for TLS never falls back to it.
	mongo := testenv.PrivateMongo(t, "--tlsMode=allowTLS", "--tlsCertificateKeyFile="+a.pair, "--tlsCAFile="+a.ca, "--tlsAllowConnectionsWithoutCertificates")
	secure := mongo.URL() + "&tls=true&tlsCAFile=" + a.ca
	s := newSite(t, mongo.URL(), sim.Options{}, "SOURCE_URL", secure, "STREAM_URL", "", "REDIS_URL", "")
	node := s.start("run")
	s.awaitCaughtUp()
	s.say("ann", "ben", "followed")
	s.awaitViews(node)

	requireRefusal(s, "run", "SOURCE_URL", strings.Replace(secure, a.ca, newAuthority(t).ca, 1)+"&serverSelectionTimeoutMS=1500", "signed by unknown authority")
	requireRefusal(s, "run", "SOURCE_URL", strings.Replace(secure, "://", "://archiver:"+stack.Password+"@", 1), "refused the login")
}
