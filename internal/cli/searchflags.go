package cli

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"irca/gateway"
	"irca/gateway/embed"
	"irca/gateway/search"
)

// searchFlags choose how capabilities are found.
type searchFlags struct {
	gateway.SearchConfig
	byDefault string // the embedder, if not local
}

func (f *searchFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.Embed.Kind, "embedder", cmp.Or(f.byDefault, embed.Local), "`kind` of search: local (a model in this process), openai (a compatible endpoint) or lexical (words alone)")
	flags.StringVar(&f.Embed.Model, "embedder-model", "", "`model`: for local, OWNER/NAME on Hugging Face or a folder (default "+embed.DefaultModel+")")
	flags.StringVar(&f.Embed.URL, "embedder-url", "", "for openai, the `URL` before /embeddings, such as https://api.openai.com/v1")
	flags.StringVar(&f.Embed.Key, "embedder-key", "", "for openai, the API `key`; better set as IRCA_EMBEDDER_KEY")
	flags.StringVar(&f.Embed.CacheDir, "model-cache", "", "`directory` for downloaded models (default: irca/models in the user's cache)")
	flags.Float64Var(&f.MatchConfidence, "match-confidence", search.DefaultBar, "the `probability` that the verdict match needs")
	complete(cmd, "embedder", embed.Local, embed.OpenAI, embed.Lexical)
	must(cmd.MarkFlagDirname("model-cache"))
}

// config keeps models in dataDir for a user who has no cache directory, as in many containers.
func (f *searchFlags) config(sys System, dataDir string) (_ gateway.SearchConfig, err error) {
	c := f.SearchConfig
	for _, pair := range sys.Environ {
		switch name, value, _ := strings.Cut(pair, "="); name {
		case "HF_ENDPOINT":
			c.Embed.HubEndpoint = value
		case "HF_TOKEN":
			c.Embed.HubToken = value
		}
	}
	fallback := filepath.Join(dataDir, "models")
	if cache, err := os.UserCacheDir(); err == nil && c.Embed.Kind == embed.Local && os.MkdirAll(cache, 0o700) == nil {
		fallback = filepath.Join(cache, "irca", "models")
	}
	// irca up uses them from another directory.
	if c.Embed.CacheDir, err = filepath.Abs(cmp.Or(c.Embed.CacheDir, fallback)); err != nil {
		return c, err
	}
	if c.Embed.Kind == embed.Local && strings.HasPrefix(c.Embed.Model, ".") {
		if c.Embed.Model, err = filepath.Abs(c.Embed.Model); err != nil {
			return c, err
		}
	}
	if file, ok := sys.Err.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
			c.Embed.Progress = file
		}
	}
	return c, c.Check()
}
