// Command bench measures wfarchive. docs/performance.md gives the method.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"wfarchive/internal/dev/bench"
	"wfarchive/internal/dev/bench/result"
	"wfarchive/internal/engine"
)

func main() {
	engine.RunIfChild()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := rootCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	var options bench.Options
	root := &cobra.Command{Use: "bench", Short: "Measure wfarchive on private servers", SilenceUsage: true, SilenceErrors: true}
	root.PersistentFlags().StringVar(&options.ResultsDir, "results", "bin/bench-results", "`folder` with one JSON file for each measure")
	root.AddCommand(
		suiteCommand("own", bench.OwnSuite, "Measure every target that needs no peer", &options),
		suiteCommand("peers", bench.PeerSuite, "Run Debezium, mysql-ch-replicator and the original's loop beside wfarchive", &options),
		suiteCommand("wide", bench.WideSuite, "Time each endpoint and command on a small archive and a large one", &options),
		reportCommand(&options),
		&cobra.Command{
			Use: "clean", Short: "Remove the prepared data that runs reuse", Args: cobra.NoArgs,
			RunE: func(*cobra.Command, []string) error { return bench.Clean() },
		})
	return root
}

func suiteCommand(use, suite, short string, options *bench.Options) *cobra.Command {
	cmd := &cobra.Command{
		Use: use, Short: short, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			runs, err := bench.Run(cmd.Context(), suite, *options)
			fmt.Print("\n", result.Markdown(runs))
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&options.Only, "only", nil, "`measures` to run: "+strings.Join(bench.Names(suite), ", "))
	flags.Float64Var(&options.Scale, "scale", 1, "`factor` for rows, rates and durations; targets are not judged below 1")
	flags.IntVar(&options.Repeats, "repeats", 3, "timed `runs` of each measure")
	flags.Uint64Var(&options.Seed, "seed", 1, "the workload's seed")
	flags.StringVar(&options.TextFile, "text", "", "`file` of chat text, one message a line")
	flags.StringVar(&options.Binary, "binary", "", "absolute `path` of a wfarchive to measure, rather than this checkout's")
	return cmd
}

func reportCommand(options *bench.Options) *cobra.Command {
	var page string
	cmd := &cobra.Command{
		Use: "report", Short: "Print the latest result of every measure as Markdown", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			runs, err := result.Load(options.ResultsDir)
			if err != nil {
				return err
			}
			if page != "" {
				return result.Publish(runs, page)
			}
			fmt.Print(result.Markdown(runs))
			return nil
		},
	}
	cmd.Flags().StringVar(&page, "into", "", "write the tables into this Markdown `page`, and the chart beside it")
	return cmd
}
