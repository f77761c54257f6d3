package main

import (
	"context"

	"github.com/spf13/cobra"

	"wfarchive/internal/app"
	"wfarchive/internal/site"
)

func sourceCommand(a *app.App) *cobra.Command {
	cmd := &cobra.Command{Use: "source", Short: "Say which database the messages come from", GroupID: repairGroup}
	cmd.AddCommand(&cobra.Command{
		Use:   "accept",
		Short: "Go on from another database, because the site has moved there",
		Long: `Go on from the database in the source URL, though it is not the one read so far.
Its messages join those in the archive, and a user id means one person in both.
That cannot be undone, so never do it for another site: give that one a stream
and an archive of its own. A failover or a restore needs no such step.

Stop any ingest that still reads the old database first. With no source URL,
the archive accepts the site that the stream comes from.`,
		Args: cobra.NoArgs,
		RunE: using(a, a.SiteMove, func(ctx context.Context, cmd *output, move site.Move, _ []string) error {
			if move.Archive != nil {
				if err := a.Audit(ctx, "source accept", nil); err != nil {
					return err
				}
			}
			accepted, err := move.Accept(ctx)
			if err == nil {
				cmd.note("Messages now come from the database %q. Those archived so far stay, and a halted stage goes on by itself.", accepted.Database)
			}
			return err
		}),
	})
	return cmd
}
