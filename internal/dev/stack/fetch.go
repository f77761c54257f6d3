package stack

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"wfarchive/internal/toolcache"
)

const mavenCopyGoal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"

var (
	micromamba = toolcache.Program{Name: "micromamba", HowToGet: "install it with `brew install micromamba`, or as the Mamba manual describes"}
	maven      = toolcache.Program{Name: "mvn", HowToGet: "install Maven, for example with `apt-get install maven` or `brew install maven`"}
	aptGet     = toolcache.Program{Name: "apt-get", HowToGet: "this server comes from Debian or Ubuntu, so run on one of them"}
	dpkgDeb    = toolcache.Program{Name: "dpkg-deb", HowToGet: aptGet.HowToGet}
	// Java runs what Maven fetched.
	Java = toolcache.Program{Name: "java", HowToGet: "install Java 17 or later, for example with `apt-get install default-jre-headless` or `brew install openjdk`"}
)

// Conda installs a conda-forge package, such as "redis-server=8.8.0", and
// returns the directory of its programs.
func Conda(ctx context.Context, spec string) (bin string, err error) {
	dir, err := toolcache.Ensure(ctx, strings.ReplaceAll(spec, "=", "-"), os.Stderr, func(dir string) error {
		return micromamba.Run(ctx, dir, "create", "--yes", "--quiet", "--prefix", filepath.Join(dir, "env"),
			"--override-channels", "--channel", "conda-forge", spec)
	})
	return filepath.Join(dir, "env", "bin"), err
}

// Maven fetches artifacts, each "group:artifact:version", with their
// dependencies, and returns the class path.
func Maven(ctx context.Context, coords ...string) (classPath string, err error) {
	var name, dependencies string
	for _, coord := range coords {
		parts := strings.Split(coord, ":")
		if len(parts) != 3 {
			return "", fmt.Errorf("artifact %q is not group:artifact:version", coord)
		}
		if name == "" {
			name = fmt.Sprintf("%s-%s-%.4x", parts[1], parts[2], sha256.Sum256([]byte(strings.Join(coords, " "))))
		}
		dependencies += fmt.Sprintf("<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>",
			parts[0], parts[1], parts[2])
	}
	pom := "<project><modelVersion>4.0.0</modelVersion><groupId>wfarchive</groupId><artifactId>stack</artifactId><version>0</version>" +
		"<dependencies>" + dependencies + "</dependencies></project>"
	dir, err := toolcache.Ensure(ctx, name, os.Stderr, func(dir string) error {
		if err := os.WriteFile(filepath.Join(dir, "pom.xml"), []byte(pom), 0o644); err != nil {
			return err
		}
		return maven.Run(ctx, dir, "--batch-mode", "--quiet", mavenCopyGoal, "-DoutputDirectory=jars", "-DincludeScope=runtime")
	})
	return filepath.Join(dir, "jars", "*"), err
}

// Debian unpacks packages, and the dependencies that this machine lacks, under
// the returned directory. It installs nothing, and so does not need root.
func Debian(ctx context.Context, packages ...string) (root string, err error) {
	return toolcache.Ensure(ctx, packages[0], os.Stderr, func(dir string) error {
		scratch := filepath.Join(dir, "apt")
		defer os.RemoveAll(scratch)
		if err := os.MkdirAll(filepath.Join(scratch, "partial"), 0o755); err != nil {
			return err
		}
		private := []string{"-o", "Dir::State::Lists=" + scratch, "-o", "Dir::Cache=" + scratch, "-o", "Dir::Cache::Archives=" + scratch, "-o", "Debug::NoLocking=1"}
		download := slices.Concat(private, []string{"install", "--yes", "--download-only", "--reinstall", "--no-install-recommends"}, packages)
		for _, args := range [][]string{append(private, "update"), download} {
			if err := aptGet.Run(ctx, dir, args...); err != nil {
				return err
			}
		}
		archives, err := filepath.Glob(filepath.Join(scratch, "*.deb"))
		for _, archive := range archives {
			err = errors.Join(err, dpkgDeb.Run(ctx, dir, "--extract", archive, dir))
		}
		return err
	})
}
