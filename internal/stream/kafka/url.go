package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"wfarchive/internal/serverurl"
)

// What a new topic gets unless the URL says otherwise.
const (
	defaultPartitions    = 4
	defaultRetentionDays = 7
)

var (
	// The brokers are cut out first, because a list is no URL host.
	urlShape  = regexp.MustCompile(`^(kafka://(?:[^/]*@)?)([^/@]+)(/.*)$`)
	topicName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,240}$`)

	errURLShape = errors.New("write it as kafka://host:9092,host2:9092/topic")
)

type settings struct {
	brokers       []string
	topic         string
	partitions    int
	retentionDays int
	connection    []kgo.Opt
}

func parseURL(rawURL string) (settings, error) {
	parts := urlShape.FindStringSubmatch(rawURL)
	if parts == nil {
		return settings{}, errURLShape
	}
	parsed, params, err := serverurl.Parse(parts[1] + "brokers" + parts[3])
	if err != nil {
		return settings{}, fmt.Errorf("%w; %w", errURLShape, err)
	}
	s := settings{brokers: strings.Split(parts[2], ","), topic: strings.Trim(parsed.Path, "/")}
	if !topicName.MatchString(s.topic) {
		return settings{}, fmt.Errorf("%w, with a topic of letters, digits, dots, dashes and underscores", errURLShape)
	}
	for _, broker := range s.brokers {
		if _, port, err := net.SplitHostPort(broker); err == nil && strings.Trim(port, "0123456789") != "" {
			// Most likely a password with a bare slash in it.
			return settings{}, errURLShape
		}
	}
	s.connection = []kgo.Opt{kgo.SeedBrokers(s.brokers...)}

	tlsConfig, err := serverurl.TLSConfig(params)
	if err != nil {
		return settings{}, err
	}
	if tlsConfig != nil {
		s.connection = append(s.connection, kgo.DialTLSConfig(tlsConfig))
	}
	if parsed.User != nil {
		login, err := saslOption(params.Get("sasl"), parsed.User)
		if err != nil {
			return settings{}, err
		}
		s.connection = append(s.connection, login)
		params.Del("sasl")
	}
	if s.partitions, err = takeCount(params, "partitions", defaultPartitions); err != nil {
		return settings{}, err
	}
	if s.retentionDays, err = takeCount(params, "retention-days", defaultRetentionDays); err != nil {
		return settings{}, err
	}
	for name := range params {
		return settings{}, fmt.Errorf("unknown parameter %q: use partitions, retention-days, tls, or sasl with user:password@", name)
	}
	return s, nil
}

func takeCount(params url.Values, name string, fallback int) (int, error) {
	defer params.Del(name)
	count, err := strconv.ParseUint(cmp.Or(params.Get(name), strconv.Itoa(fallback)), 10, 16)
	if err != nil || count == 0 {
		return 0, fmt.Errorf("%s must be a whole number from 1 to 65535", name)
	}
	return int(count), nil
}

func saslOption(mechanism string, user *url.Userinfo) (kgo.Opt, error) {
	password, _ := user.Password()
	login := scram.Auth{User: user.Username(), Pass: password}
	switch strings.ToLower(mechanism) {
	case "", "scram-sha-512":
		return kgo.SASL(login.AsSha512Mechanism()), nil
	case "scram-sha-256":
		return kgo.SASL(login.AsSha256Mechanism()), nil
	case "plain":
		return kgo.SASL(plain.Auth{User: login.User, Pass: login.Pass}.AsMechanism()), nil
	default:
		return nil, fmt.Errorf("sasl=%s is unknown: use scram-sha-512, scram-sha-256 or plain", mechanism)
	}
}
