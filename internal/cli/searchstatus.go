package cli

import (
	"fmt"
	"io"

	"irca/internal/wire"
)

func printSearch(w io.Writer, s wire.SearchStatus) {
	switch {
	case s.Embedder == "": // an older gateway
	case s.Problem != "":
		fmt.Fprintf(w, "Search is lexical until the embedding model works: %s\n", plain(s.Problem))
	case s.Model == "":
		fmt.Fprintln(w, "Search is lexical.")
	case s.Calibrated:
		fmt.Fprintf(w, "Search is semantic, with %s.\n", plain(s.Model))
	default:
		fmt.Fprintf(w, "Search is semantic, with %s. Confidences were fitted for another model.\n", plain(s.Model))
	}
	if s.Pending > 0 {
		fmt.Fprintf(w, "%d texts are not embedded yet, and are found only by their words.\n", s.Pending)
	}
	if len(s.Alike) > 0 {
		fmt.Fprintln(w, "\nToo alike to tell apart; reword them, or give them examples in the policy:")
		for _, pair := range s.Alike {
			fmt.Fprintf(w, "  %s and %s (%.2f)\n", plain(pair.Capabilities[0]), plain(pair.Capabilities[1]), pair.Similarity)
		}
	}
}
