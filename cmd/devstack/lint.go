package main

import (
	"os"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"wfarchive/internal/dev/stack"
)

const linterPackage = "golangci-lint=2.12.2"

func init() {
	root.AddCommand(&cobra.Command{
		Use:                "lint [FLAG...] [PACKAGE...]",
		Short:              "Run the pinned golangci-lint",
		DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			bin, err := stack.Conda(cmd.Context(), linterPackage)
			if err != nil {
				return err
			}
			// The linter's cache holds file paths. Shared with another checkout, it
			// reports that one's files, and cannot see their nolint comments once it is gone.
			checkout, err := os.Getwd()
			if err != nil {
				return err
			}
			if err := os.Setenv("GOLANGCI_LINT_CACHE", filepath.Join(checkout, "bin", "lint-cache")); err != nil {
				return err
			}
			linter := filepath.Join(bin, "golangci-lint")
			return syscall.Exec(linter, append([]string{linter, "run"}, args...), os.Environ())
		},
	})
}
