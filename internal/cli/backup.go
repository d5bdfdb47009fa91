package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"irca/gateway"
)

func backupCommand(sys System) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE (--data DIR | --database URL)",
		Short: "Copy the gateway's store to a new file, while it runs or not",
		Long:  "Copy the gateway's store to a new file, while it runs or not. The file holds the mesh's private keys.",
		Args:  cobra.ExactArgs(1),
	}
	data := cmd.Flags().String("data", "", "data `directory` of the gateway")
	must(cmd.MarkFlagDirname("data"))
	var shared databaseFlags
	shared.register(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		database, err := shared.database(sys)
		if err != nil {
			return err
		}
		if database == nil && *data == "" {
			return errors.New("give --data or --database")
		}
		if err := gateway.Backup(*data, database, args[0]); err != nil {
			return err
		}
		_, err = fmt.Fprintf(sys.Out, "wrote %s, which holds the mesh's private keys\n", args[0])
		return err
	}
	return cmd
}

func restoreCommand(sys System) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE --data DIR",
		Short: "Make a backup the store of a stopped gateway",
		Long: `Make a backup the store of a stopped gateway. Revocations made since the backup stay in force,
from DIR/revocations.json. Join tokens and DETs from before the restore are void.
With --database it goes into that database, which must be empty.`,
		Args: cobra.ExactArgs(1),
	}
	config := gateway.RestoreConfig{Now: sys.Now}
	data, asJSON := dataFlag(cmd, "data `directory` of the gateway"), jsonFlag(cmd)
	cmd.Flags().StringVar(&config.Revocations, "revocations", "", "latest copy of the `file` revocations.json, if DIR's is lost")
	cmd.Flags().BoolVar(&config.LoseRevocations, "lose-revocations", false, "go on without it, undoing any revocation since the backup")
	cmd.Flags().StringArrayVar(&config.OtherDataDirs, "other-data", nil, "data `directory` of another gateway of the mesh, for its audit log and its revocations; repeatable")
	var shared databaseFlags
	shared.register(cmd)
	reason := reasonFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		database, err := shared.database(sys)
		if err != nil {
			return err
		}
		config.DataDir, config.Database, config.Backup, config.Reason = *data, database, args[0], *reason
		restored, err := gateway.Restore(config)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(sys.Out, restored)
		}
		fmt.Fprintf(sys.Out, "restored as revision %d, with %d denials in force\n", restored.Revision, restored.Denials)
		if restored.LostRevocations {
			fmt.Fprintln(sys.Out, "Revocations made after the backup are undone: make them again.")
		}
		if restored.LostKeys {
			fmt.Fprintln(sys.Out, "There was no audit log: an idempotency key first used after the backup can run again if its node's replicas change.")
		}
		if restored.OldStore != "" {
			fmt.Fprintln(sys.Out, "The store that was there is now", restored.OldStore)
		}
		_, err = fmt.Fprintln(sys.Out, "Instances that enrolled after the backup need a new join token.")
		return err
	}
	return cmd
}
