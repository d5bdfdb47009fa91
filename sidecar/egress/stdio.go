package egress

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"irca/internal/jsonrpc"
	"irca/sidecar/mcp"
)

// stdioLinger lets a script that pipes requests in and closes the pipe get its answers.
const stdioLinger = 30 * time.Second

// ServeStdio serves the endpoint at path on a pair of pipes, until in ends or ctx does.
func (e *Egress) ServeStdio(ctx context.Context, path string, in io.Reader, out io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var writing sync.Mutex
	lines := bufio.NewWriterSize(out, 64<<10)
	b := e.newBridge(path, func(message net.Buffers) {
		writing.Lock()
		defer writing.Unlock()
		message = append(message, []byte("\n"))
		_, _ = message.WriteTo(lines)
		_ = lines.Flush() // a client that has gone has closed the other pipe too
	})
	done := make(chan error, 1)
	go func() { // a read from a pipe cannot be interrupted
		err := b.read(ctx, bufio.NewReaderSize(in, 64<<10))
		defer time.AfterFunc(stdioLinger, cancel).Stop()
		b.pending.Wait()
		done <- err
	}()
	defer b.hangUp(ctx)
	select {
	case <-ctx.Done():
		return nil
	case err := <-done:
		return err
	}
}

func (b *bridge) read(ctx context.Context, in *bufio.Reader) error {
	for {
		line, whole, err := mcp.ReadLine(in, mcp.MaxRequest)
		if !whole || len(line) > mcp.MaxRequest {
			frame, _ := jsonrpc.Scan(line)
			b.write(net.Buffers{(&mcp.Message{ID: frame.At(frame.ID)}).Refusal(mcp.ErrTooLarge())})
		} else if len(line) > 0 {
			b.receive(ctx, line)
		}
		for !whole {
			_, whole, err = mcp.ReadLine(in, 0)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
