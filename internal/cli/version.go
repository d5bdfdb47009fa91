package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"irca/internal/version"
)

func versionCommand(sys System) *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version", Args: cobra.NoArgs}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		build := struct {
			Version  string `json:"version"`
			Go       string `json:"go"`
			Platform string `json:"platform"`
		}{version.String(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
		if *asJSON {
			return printJSON(sys.Out, build)
		}
		_, err := fmt.Fprintf(sys.Out, "irca %s (%s, %s)\n", build.Version, build.Go, build.Platform)
		return err
	}
	return cmd
}
