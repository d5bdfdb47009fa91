// Command upstream is an MCP server that costs next to nothing. Every tool
// answers with the CRC-32 of its arguments, which shows that they came intact.
package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"hash/crc32"
	"log"
	"net/http"
	"os"

	"irca/internal/hop"
	"irca/internal/strictjson"
	"irca/sidecar/mcp"
)

func main() {
	listen := flag.String("listen", "", "`address` to listen on, in place of stdio")
	toolsFile := flag.String("tools", "", "`file` with a JSON array of tool definitions")
	flag.Parse()

	tools, err := os.ReadFile(*toolsFile)
	if err != nil {
		log.Fatal(err)
	}
	if *listen == "" {
		server{tools}.serveStdio()
		return
	}
	listener, err := hop.Listen(*listen)
	if err != nil {
		log.Fatal(err)
	}
	log.Print("listening")
	log.Fatal(hop.NewServer(hop.ServerConfig{Handler: server{tools}, MaxBody: mcp.MaxRequest}).Serve(listener))
}

type server struct{ tools []byte }

func (s server) Do(_ context.Context, req *hop.Request) (*hop.Response, error) {
	message, err := strictjson.Parse(req.Body)
	if err != nil {
		return nil, err
	}
	return hop.Reply(http.StatusOK, mcp.JSON, s.answer(message)), nil
}

func (s server) serveStdio() {
	lines := bufio.NewScanner(os.Stdin)
	for lines.Buffer(nil, mcp.MaxRequest); lines.Scan(); {
		if message, _ := strictjson.Parse(lines.Bytes()); message.Get("id").Exists() {
			fmt.Printf("%s\n", s.answer(message))
		}
	}
}

func (s server) answer(message strictjson.Value) []byte {
	answer := fmt.Appendf(make([]byte, 0, 256), `{"jsonrpc":"2.0","id":%s,"result":{"resultType":"complete"`, message.Get("id").Raw())
	switch message.Get("method").Text() {
	case mcp.MethodDiscover:
		answer = fmt.Appendf(answer, `,"supportedVersions":[%q],"capabilities":{"tools":{}},"ttlMs":0,"cacheScope":"private"`, mcp.Modern)
	case mcp.MethodListTools:
		answer = fmt.Appendf(answer, `,"tools":%s`, s.tools)
	case mcp.MethodCallTool:
		sum := crc32.ChecksumIEEE(message.Get("params").Get("arguments").Raw())
		answer = fmt.Appendf(answer, `,"isError":false,"content":[{"type":"text","text":"checksum %08x"}]`, sum)
	}
	return append(answer, "}}"...)
}
