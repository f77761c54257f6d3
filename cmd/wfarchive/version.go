package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"wfarchive/schema"
)

// release is set by the linker in release builds.
var release string

func version() string {
	build, _ := debug.ReadBuildInfo()
	return fmt.Sprintf("%s (event format %d, %s %s/%s)", cmp.Or(release, build.Main.Version), schema.FormatNumber, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) { fmt.Fprintln(cmd.OutOrStdout(), "wfarchive", version()) },
	}
}
