package bench

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"testing"
	"time"

	"irca/internal/meshtest"
	"irca/internal/strictjson"
	"irca/sidecar/mcp"
)

// BenchmarkOpenStreams holds many calls open through the whole path, each after its first event.
func BenchmarkOpenStreams(b *testing.B) {
	n, finish := scaled(1000), make(chan struct{})
	upstream := startStreamer(b, finish)
	var c struct{ opening, ending, egress, ingress series }
	for range rounds() {
		s := startShop(b, upstream).through(b, "", nil)
		egress, ingress := s.processes[0], s.processes[2]
		egressIdle, ingressIdle := egress.megabytes(b, resident), ingress.megabytes(b, resident)
		calls, streams := orders("/mcp/shop", exactRead.tool, oneItem)(n), make([]io.ReadCloser, n)

		start := time.Now()
		inParallel(b, busy, n, func(_ context.Context, conn, i int) error {
			resp, err := s.conns[conn].Do(b.Context(), calls[i].request)
			if err != nil {
				return err
			}
			streams[i] = resp.Body
			if first, err := bufio.NewReader(resp.Body).ReadBytes('\n'); !bytes.Contains(first, []byte("notifications/progress")) {
				return errors.Join(fmt.Errorf("wrong first event: %.500s", first), err)
			}
			return nil
		})
		c.opening = append(c.opening, millis(time.Since(start)))
		time.Sleep(settling)
		c.egress = append(c.egress, (egress.megabytes(b, resident)-egressIdle)*1000/float64(n))
		c.ingress = append(c.ingress, (ingress.megabytes(b, resident)-ingressIdle)*1000/float64(n))
		if len(c.opening) == rounds() {
			profile(b, "", s.processes, func() { time.Sleep(time.Second) })
		}

		start = time.Now()
		for range n {
			select {
			case finish <- struct{}{}:
			case <-time.After(meshtest.Patience):
				b.Fatal("a stream ended early")
			}
		}
		for i, stream := range streams {
			rest, err := io.ReadAll(stream)
			must(b, errors.Join(err, stream.Close()))
			if !calls[i].isRight(rest) {
				b.Fatalf("wrong answer: %.500s", rest)
			}
		}
		c.ending = append(c.ending, millis(time.Since(start)))
	}

	t := newTable(b, fmt.Sprintf("%d exact reads open at once, through new sidecars.", n), "ms to open all", "ms to end all", "egress kB each", "ingress kB each")
	t.row(c.opening, c.ending, c.egress, c.ingress)
	t.print()
}

// startStreamer starts a shop that reports progress on each call, and answers one for each signal.
func startStreamer(b *testing.B, finish <-chan struct{}) (address string) {
	return startShopWith(b, func(w http.ResponseWriter, r *http.Request, request strictjson.Value) {
		w.Header().Set("Content-Type", mcp.EventStream)
		fmt.Fprint(w, `data: {"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":1,"progress":1}}`+"\n\n")
		w.(http.Flusher).Flush()
		select {
		case <-finish:
			fmt.Fprintf(w, `data: {"jsonrpc":"2.0","id":%s,"result":{"resultType":"complete","content":[{"type":"text","text":"checksum %08x"}]}}`+"\n\n",
				request.Get("id").Raw(), crc32.ChecksumIEEE(request.Get("params").Get("arguments").Raw()))
		case <-r.Context().Done():
		}
	})
}
