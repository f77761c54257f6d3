package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"wfarchive/internal/archive"
	"wfarchive/internal/dev/rig"
	"wfarchive/internal/dev/sim"
	"wfarchive/internal/dev/sim/imapi"
	"wfarchive/internal/dev/sim/mediastore"
	"wfarchive/internal/dev/stack"
	"wfarchive/schema"
)

const (
	demoUsers       = 50
	demoHistoryRows = 20_000
	demoRowsASecond = 200
)

var demoSources = map[string]*stack.Kind{"mysql": stack.MySQL, "mongo": stack.Mongo}

func init() {
	var source string
	command := &cobra.Command{
		Use:   "demo",
		Short: "Archive a simulated Wildfire's live chat until Ctrl-C",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			kind, known := demoSources[source]
			if !known {
				return fmt.Errorf("the source %q is unknown: use mysql or mongo", source)
			}
			if err := demo(cmd.Context(), kind); cmd.Context().Err() == nil {
				return err
			}
			fmt.Fprintln(os.Stderr, "\nThe demo's servers and their data are gone.")
			return nil
		},
	}
	command.Flags().StringVar(&source, "source", "mysql", "where Wildfire keeps its messages: mysql or mongo")
	root.AddCommand(command)
}

func demo(ctx context.Context, source *stack.Kind) error {
	fmt.Fprintln(os.Stderr, "Starting the source database, Kafka, ClickHouse and Redis...")
	// Users and groups are in MySQL, whatever the source is.
	servers, err := stack.Start(ctx, slices.Compact([]*stack.Kind{source, stack.MySQL, stack.Kafka, stack.ClickHouse, stack.Redis})...)
	if err != nil {
		return err
	}
	defer servers.Close()
	// A server's directory is removed even if this process is killed.
	binary, err := rig.Build(ctx, servers[stack.Redis].Dir())
	if err != nil {
		return err
	}

	fmt.Fprintln(os.Stderr, "Writing two years of chat history...")
	im := imapi.Start(rand.Text())
	defer im.Close()
	files, err := mediastore.Start()
	if err != nil {
		return err
	}
	defer files.Close()
	site, err := sim.Open(ctx, servers[source].URL(), sim.Options{DirectoryURL: servers[stack.MySQL].URL(), IM: im, Upload: files.Sample, NoRecord: true})
	if err != nil {
		return err
	}
	defer site.Close()
	now := time.Now()
	if err := site.Load(ctx, sim.Workload{Users: demoUsers, Rows: demoHistoryRows, Varied: true}, now.AddDate(-2, 0, 0), now); err != nil {
		return err
	}

	fmt.Fprintln(os.Stderr, "Starting ingest, sink, query and live traffic...")
	install := rig.Install{Binary: binary, Public: true, Settings: map[string]string{
		"SOURCE_URL": servers[source].URL(), "STREAM_URL": servers[stack.Kafka].URL(),
		"CLICKHOUSE_URL": servers[stack.ClickHouse].URL(), "REDIS_URL": servers[stack.Redis].URL(),
		"IM_ADMIN_URL": im.URL, "IM_SECRET": im.Secret, "ADMIN_TOKEN": rand.Text(),
		"MEDIA_FROM": files.Prefix(), "MEDIA_URL": "file://" + servers[stack.Redis].Dir() + "/media",
	}}
	if source != stack.MySQL {
		install.Settings["DIRECTORY_URL"] = servers[stack.MySQL].URL()
	}
	nodes := map[string]rig.Node{}
	for _, role := range []string{"ingest", "sink", "query"} {
		if nodes[role], err = install.Start(ctx, role); err != nil {
			return err
		}
		defer nodes[role].Close()
	}
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error {
		return site.Run(ctx, sim.Workload{Seed: 1, Users: demoUsers, RowsPerSecond: demoRowsASecond, Connections: 1, Varied: true})
	})
	tasks.Go(func() error { return invite(ctx, install, nodes, im.AuthCodeValidFor(sim.UserID(0), 30*24*time.Hour)) })
	return tasks.Wait()
}

// invite prints what to try, once the history is copied and that request
// returns a message of the live traffic.
func invite(ctx context.Context, install rig.Install, nodes map[string]rig.Node, authCode string) error {
	query, request := nodes["query"], rig.Request{Limit: 3}
	liveFrom := schema.FirstMid(time.Now())
	stored, err := archive.Connect(install.Settings["CLICKHOUSE_URL"])
	if err != nil {
		return err
	}
	defer stored.Close()
	waiting, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for {
		progress, progressErr := stored.Progress(waiting)
		copied := archive.Slowest(progress).ReadThrough > 0 && archive.Slowest(progress).CopyLeft == 0
		page, fetchErr := query.Fetch(waiting, authCode, request)
		if copied && len(page.Messages) > 0 && page.Messages[0].Mid >= liveFrom {
			break
		}
		select {
		case <-time.After(200 * time.Millisecond):
		case <-waiting.Done():
			return errors.Join(fmt.Errorf("no live message reached the API\n%s%s%s", nodes["ingest"].Log(), nodes["sink"].Log(), query.Log()), progressErr, fetchErr)
		}
	}
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	fmt.Printf(`
%[1]d simulated users are chatting. This returns the newest messages of one of them, %[10]s:

  curl -s %[2]s/api/messages/fetch -H 'Content-Type: application/json' -H 'authCode: %[3]s' -d '%[4]s'

Console:      %[2]s/console
Admin token:  %[5]s

To compare the archive with its source:

  %[6]s verify --source-url '%[7]s' --stream-url %[8]s --clickhouse-url %[9]s

Ctrl-C stops everything and removes its data.
`, demoUsers, query.URL(), authCode, body, install.Settings["ADMIN_TOKEN"],
		install.Binary, install.Settings["SOURCE_URL"], install.Settings["STREAM_URL"], install.Settings["CLICKHOUSE_URL"], sim.NameOf(sim.UserID(0)))
	return nil
}
