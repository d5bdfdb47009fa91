package ingress

import (
	"context"
	"log/slog"

	"irca/internal/hop"
	"irca/sidecar/guard"
)

// ReadCatalogue lists a server once, exactly as an ingress would, and so with the same digests.
func ReadCatalogue(ctx context.Context, server hop.Handler, logger *slog.Logger) (*guard.Catalogue, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	reader := sourceOf(server, "irca-pin", logger)
	defer reader.close(ctx)
	return reader.read(ctx)
}
