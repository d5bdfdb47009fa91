package https

import (
	"context"
	"log/slog"
	"maps"
	"slices"

	"go.uber.org/zap/zapcore"
)

// A zapCore puts certmagic's log into ours.
type zapCore struct{ logger *slog.Logger }

// levelOf relies on both packages having info at zero, with steps of one and of four.
func levelOf(level zapcore.Level) slog.Level { return slog.Level(4 * min(level, zapcore.ErrorLevel)) }

func attributes(fields []zapcore.Field) (args []any) {
	values := zapcore.NewMapObjectEncoder()
	for _, f := range fields {
		f.AddTo(values)
	}
	for _, key := range slices.Sorted(maps.Keys(values.Fields)) {
		args = append(args, slog.Any(key, values.Fields[key]))
	}
	return args
}

func (c zapCore) Enabled(level zapcore.Level) bool {
	return c.logger.Enabled(context.Background(), levelOf(level))
}

func (c zapCore) With(fields []zapcore.Field) zapcore.Core {
	return zapCore{c.logger.With(attributes(fields)...)}
}

func (c zapCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !c.Enabled(entry.Level) {
		return checked
	}
	return checked.AddCore(entry, c)
}

func (c zapCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	c.logger.Log(context.Background(), levelOf(entry.Level), entry.Message, attributes(fields)...)
	return nil
}

func (zapCore) Sync() error { return nil }
