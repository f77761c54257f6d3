// Package deploy checks the deployment files as far as that needs no container engine.
package deploy

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"wfarchive/internal/config"
	"wfarchive/internal/dev/stack"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// run gives a program only the given variables.
func run(t *testing.T, environment []string, program string, args ...string) (string, error) {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, args...)
	command.Env = append([]string{"HOME=" + t.TempDir()}, environment...)
	output, err := command.CombinedOutput()
	return string(output), err
}

func TestCompose(t *testing.T) {
	t.Parallel()
	bin, err := stack.Conda(t.Context(), "docker-compose=5.5.1")
	require.NoError(t, err)
	compose := func(environment []string) (string, error) {
		return run(t, environment, filepath.Join(bin, "docker-compose"),
			"--file", "../compose.yaml", "--env-file", "compose.env.example", "config", "--format", "json")
	}
	var secrets []string
	for _, blank := range regexp.MustCompile(`(?m)^\w+=$`).FindAllString(read(t, "compose.env.example"), -1) {
		secrets = append(secrets, blank+"filled")
	}
	for i, secret := range secrets {
		output, err := compose(slices.Delete(slices.Clone(secrets), i, i+1))
		require.Error(t, err, "%s has a default", secret)
		require.Contains(t, output, strings.TrimSuffix(secret, "=filled"))
	}

	output, err := compose(secrets)
	require.NoError(t, err, output)
	var project struct {
		Services map[string]struct {
			Healthcheck struct{ Test []string }
			Ports       []struct {
				HostIP string `json:"host_ip"`
			}
			Volumes []struct{ Type, Source string }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(output), &project), output)
	require.Len(t, project.Services, 8)
	for name, service := range project.Services {
		require.NotEmpty(t, service.Healthcheck.Test, name)
		for _, port := range service.Ports {
			require.Equal(t, "127.0.0.1", port.HostIP, name)
		}
		for _, volume := range service.Volumes {
			if volume.Type == "bind" {
				require.DirExists(t, volume.Source)
			}
		}
	}
}

func TestPrometheusRules(t *testing.T) {
	t.Parallel()
	// conda-forge's Prometheus leaves promtool out.
	root, err := stack.Debian(t.Context(), "prometheus")
	require.NoError(t, err)
	for _, args := range [][]string{{"check", "config", "prometheus/prometheus.yml"}, {"test", "rules", "prometheus/alerts_test.yml"}} {
		output, err := run(t, nil, filepath.Join(root, "usr", "bin", "promtool"), args...)
		require.NoError(t, err, output)
	}
	for _, alert := range regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(read(t, "prometheus/alerts.yml"), -1) {
		require.Contains(t, read(t, "prometheus/alerts_test.yml"), "alertname: "+alert[1]+"\n")
	}
}

func TestOnlyRealSettingsAreUsed(t *testing.T) {
	t.Parallel()
	for _, path := range []string{"../compose.yaml", "Dockerfile", "kubernetes/ingest.yaml", "kubernetes/sink.yaml", "kubernetes/query.yaml"} {
		variables := regexp.MustCompile(`WFARCHIVE_\w+`).FindAllString(read(t, path), -1)
		require.NotEmpty(t, variables, path)
		for _, variable := range variables {
			require.NoError(t, config.New().Load([]string{variable + "="}), path)
		}
	}
	_, flags, found := strings.Cut(regexp.MustCompile(`ExecStart=.*`).FindString(read(t, "systemd/wfarchive.service")), " run ")
	require.True(t, found)
	require.NoError(t, config.New().Flags().Parse(strings.Fields(flags)))
}

type (
	labels   = map[string]string
	metadata struct {
		Name                string
		Labels, Annotations labels
	}
	probe struct {
		HTTPGet struct{ Path, Port string } `yaml:"httpGet"`
		Period  int                         `yaml:"periodSeconds"`
		Timeout int                         `yaml:"timeoutSeconds"`
		Limit   int                         `yaml:"failureThreshold"`
	}
	port struct {
		Name      string
		Port      int
		Container int    `yaml:"containerPort"`
		Target    string `yaml:"targetPort"`
	}
	container struct {
		Name, Image          string
		Args                 []string
		Env                  []map[string]any
		Mounts               []map[string]any `yaml:"volumeMounts"`
		Ports                []port
		Resources, Lifecycle map[string]any
		Startup              probe          `yaml:"startupProbe"`
		Liveness             probe          `yaml:"livenessProbe"`
		Readiness            probe          `yaml:"readinessProbe"`
		Security             map[string]any `yaml:"securityContext"`
	}
	// manifest has the fields in use, so that a misspelt or misplaced one fails to decode.
	manifest struct {
		APIVersion string `yaml:"apiVersion"`
		Kind       string
		Metadata   metadata
		Spec       struct {
			Replicas       int
			MaxUnavailable int `yaml:"maxUnavailable"`
			Ports          []port
			Selector       struct {
				Match labels `yaml:"matchLabels"`
				Plain labels `yaml:",inline"`
			}
			Template struct {
				Metadata metadata
				Spec     struct {
					Token      bool           `yaml:"automountServiceAccountToken"`
					Links      bool           `yaml:"enableServiceLinks"`
					Grace      int            `yaml:"terminationGracePeriodSeconds"`
					Security   map[string]any `yaml:"securityContext"`
					Containers []container
					Volumes    []map[string]any
				}
			}
		}
	}
)

func TestKubernetes(t *testing.T) {
	t.Parallel()
	var kustomization struct{ Resources []string }
	require.NoError(t, yaml.Unmarshal([]byte(read(t, "kubernetes/kustomization.yaml")), &kustomization))
	var roles []string
	for _, file := range kustomization.Resources {
		decoder := yaml.NewDecoder(bytes.NewBufferString(read(t, "kubernetes/"+file)))
		decoder.KnownFields(true)
		var pods labels
		for {
			var m manifest
			err := decoder.Decode(&m)
			if errors.Is(err, io.EOF) {
				break
			}
			require.NoError(t, err, file)
			if pod := m.Spec.Template; m.Kind == "Deployment" {
				c := pod.Spec.Containers[0]
				pods, roles = pod.Metadata.Labels, append(roles, c.Args...)
				require.Equal(t, true, pod.Spec.Security["runAsNonRoot"])
				require.Greater(t, pod.Spec.Grace, 29)
				// A restart would not mend ClickHouse, so only readiness may depend on it.
				require.Equal(t, []string{"/api/health/live", "/api/health/live", "/api/health/ready"},
					[]string{c.Startup.HTTPGet.Path, c.Liveness.HTTPGet.Path, c.Readiness.HTTPGet.Path})
			}
			require.Contains(t, []labels{m.Spec.Selector.Match, m.Spec.Selector.Plain}, pods, "%s selects other pods", m.Kind)
		}
	}
	require.Equal(t, []string{"ingest", "sink", "query"}, roles)
}
