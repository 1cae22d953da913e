package cmdline

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/buffer"
	"go.uber.org/zap/zapcore"
)

// LogFlags adds the flags of a command that keeps running, and returns the
// function that makes its logger.
func (o *Output) LogFlags(cmd *cobra.Command) func() (*zap.Logger, error) {
	format := cmd.Flags().String("log-format", "text", "text or json")
	level := cmd.Flags().String("log-level", "info", "debug, info, warn or error")
	return func() (*zap.Logger, error) {
		threshold, err := zapcore.ParseLevel(*level)
		if err != nil {
			return nil, fmt.Errorf("--log-level must be debug, info, warn or error, not %q", *level)
		}
		settings := zap.NewProductionEncoderConfig()
		var encoder zapcore.Encoder
		switch {
		case *format == "json" || o.JSON:
			settings.EncodeTime = zapcore.RFC3339NanoTimeEncoder
			encoder = zapcore.NewJSONEncoder(settings)
		case *format == "text":
			settings.EncodeTime, settings.EncodeLevel, settings.ConsoleSeparator = zapcore.TimeEncoderOfLayout(time.DateTime), zapcore.CapitalLevelEncoder, " "
			encoder = sentences{zapcore.NewConsoleEncoder(settings)}
		default:
			return nil, fmt.Errorf("--log-format must be text or json, not %q", *format)
		}
		log := zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(safeJSONWriter{o.Stderr})), threshold))
		_, err = zap.RedirectStdLogAt(log, zapcore.DebugLevel) // The chatter of libraries.
		return log, err
	}
}

// sentences logs messages and errors only. The other fields repeat, for
// programs, what the message says.
type sentences struct{ zapcore.Encoder }

func (s sentences) Clone() zapcore.Encoder { return sentences{s.Encoder.Clone()} }

func (s sentences) EncodeEntry(entry zapcore.Entry, fields []zapcore.Field) (*buffer.Buffer, error) {
	for _, field := range fields {
		if field.Type == zapcore.ErrorType {
			entry.Message += fmt.Sprint(": ", field.Interface)
		}
	}
	entry.Message = Safe(entry.Message)
	return s.Encoder.EncodeEntry(entry, nil)
}
