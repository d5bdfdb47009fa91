package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"irca/gateway"
	"irca/gateway/store"
	"irca/internal/textfile"
)

const (
	// keyVariable has no flag, since any user can read a process's arguments.
	keyVariable = "IRCA_DATABASE_KEY"
	maxKeyFile  = 4 << 10
)

// databaseFlags name a store that gateways share.
type databaseFlags struct{ url, keyFile string }

func (f *databaseFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.url, "database", "", "postgres:// `URL` of the store, for several gateways")
	cmd.Flags().StringVar(&f.keyFile, "database-key-file", "", "`file` with the key that encrypts the mesh's keys there; or set "+keyVariable)
}

// database returns nil if none is named.
func (f *databaseFlags) database(sys System) (_ *store.Database, err error) {
	var text string
	for _, pair := range sys.Environ {
		if value, ok := strings.CutPrefix(pair, keyVariable+"="); ok {
			text = value
		}
	}
	source := keyVariable
	switch {
	case f.url == "" && f.keyFile == "" && text == "":
		return nil, nil
	case f.url == "":
		return nil, errors.New("a database key is given and no --database: pass that too, since a store in --data is not encrypted")
	case (f.keyFile == "") == (text == ""):
		return nil, errors.New("--database needs either --database-key-file or " + keyVariable + ", with the same key at every gateway; make one with `openssl rand -base64 32`")
	case f.keyFile != "":
		source = f.keyFile
		if text, err = textfile.Read(f.keyFile, maxKeyFile); err != nil {
			return nil, fmt.Errorf("--database-key-file: %w", err)
		}
	}
	keys, err := store.ParseKeys(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return &store.Database{URL: f.url, Keys: keys}, nil
}

func moveCommand(sys System) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "move --data DIR --database URL",
		Short: "Move the store of a stopped gateway to PostgreSQL",
		Long: `Move the store of a stopped gateway to an empty PostgreSQL database, on which any number of
gateways can then run. Sidecars and operators go on as they were. The audit logs stay in DIR.`,
		Args: cobra.NoArgs,
	}
	var target databaseFlags
	target.register(cmd)
	require(cmd, "database")
	data := dataFlag(cmd, "data `directory` of the gateway")
	cmd.RunE = func(*cobra.Command, []string) error {
		database, err := target.database(sys)
		if err != nil {
			return err
		} else if database == nil {
			return errors.New("--database is empty")
		}
		old, err := gateway.Move(*data, *database, sys.Now())
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(sys.Out, "moved: start this gateway, and any others, with the same --database and key\n"+
			"The old store is now %s. Its keys are not encrypted, so remove it once the mesh runs.\n", old)
		return err
	}
	return cmd
}
