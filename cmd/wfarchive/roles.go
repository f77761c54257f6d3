package main

import (
	"context"

	"github.com/spf13/cobra"

	"wfarchive/internal/app"
	"wfarchive/internal/engine"
)

func roleCommands(a *app.App) []*cobra.Command {
	role := func(use, short, example string, roles app.Roles) *cobra.Command {
		return &cobra.Command{
			Use: use, Short: short, Example: example, GroupID: rolesGroup, Args: cobra.NoArgs,
			RunE: configured(a, func(ctx context.Context, _ *output, _ []string) error { return a.Serve(ctx, roles) }),
		}
	}
	return []*cobra.Command{
		role("run", "Run ingest, sink and query in one process",
			"  wfarchive run --config wfarchive.yaml", app.AllRoles),
		role("ingest", "Follow the source into the stream; a second one stands by",
			"  wfarchive ingest --stream-url kafka://kafka:9092/wfchat --listen 127.0.0.1:8089", app.Roles{Ingest: true}),
		role("sink", "Write the stream to ClickHouse; a second one stands by",
			"  wfarchive sink --stream-url kafka://kafka:9092/wfchat --listen 127.0.0.1:8090", app.Roles{Sink: true}),
		role("query", "Serve history and search; run as many as you like",
			"  wfarchive query --redis-url redis://redis:6379/0 --listen 0.0.0.0:8088", app.Roles{Query: true}),
	}
}

func engineCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "engine", Short: "Manage the embedded ClickHouse"}
	cmd.AddCommand(&cobra.Command{
		Use: "fetch", Short: "Download the embedded ClickHouse, once for each user", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := engine.Fetch(cmd.Context(), cmd.ErrOrStderr())
			if err == nil {
				cmd.PrintErrln("The embedded ClickHouse is installed.")
			}
			return err
		},
	})
	return cmd
}
