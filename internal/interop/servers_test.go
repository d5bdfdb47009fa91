//go:build interop

package interop

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"irca/internal/meshtest"
	"irca/internal/pytool"
)

// A server is a real MCP server, and what every client does with it.
type server struct {
	node    string
	url     string
	command []string // for a stdio server
	modern  bool     // whether it speaks 2026-07-28
	intent  string   // finds one of its tools
	steps   []step
}

func ask(method, want string, params object) step {
	return step{Method: method, Params: params, want: want}
}

func list(kind, want string) step { return ask(kind+"/list", want, object{}) }

func call(tool, want string, arguments object) step {
	return ask("tools/call", want, object{"name": tool, "arguments": arguments})
}

func (s step) withEvents(n int) step {
	s.Events, s.Params["_meta"] = n, object{"progressToken": "watching"}
	return s
}

// onlyAtNode marks a call that depends on the client's own session with the server.
func (s step) onlyAtNode() step {
	s.ownSession = true
	return s
}

// refusedBySchema marks a call that the ingress refuses before the server can, in words of its own.
func (s step) refusedBySchema() step {
	s.invalid = true
	return s
}

func fastMCP(t *testing.T) server {
	address := meshtest.FreeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	meshtest.Spawn(t, pytool.Python(t), "testdata/library.py", port)
	awaitListener(t, address)
	return server{node: "library", url: "http://" + address + "/mcp", modern: true, intent: "borrow a book", steps: []step{
		list("tools", "Pick the oldest"),
		call("oldest", "源氏物語", object{"books": []object{{"title": "Emma", "year": 1815}, {"title": "源氏物語", "year": 1021}}}),
		call("oldest", "there are no books", object{"books": []object{}}),
		call("oldest", `"isError":true`, object{"books": "Emma"}).refusedBySchema(),
		call("cover", "image/png", object{}),
		call("count_shelves", "progress: 3/3", object{}).withEvents(3),
		call("borrow", "lent to Ada", object{}).withEvents(1),
		list("prompts", "Ask for a review"),
		ask("prompts/get", "Review Emma.", object{"name": "review", "arguments": object{"title": "Emma"}}),
		list("resources", "library://hours"),
		list("resources/templates", "library://books/{title}"),
		ask("resources/read", "9 to 17", object{"uri": "library://hours"}),
		ask("resources/read", "The text of Moby Dick", object{"uri": "library://books/Moby%20Dick"}),
	}}
}

func serverEverything(t *testing.T) server {
	const document = "demo://resource/static/document/features.md"
	return server{node: "everything", command: mcpPackage(t, "server-everything", "stdio"), intent: "the sum of two numbers", steps: []step{
		call("echo", "Echo: <é>", object{"message": "<é>"}),
		list("tools", "trigger-sampling-request"),
		call("get-tiny-image", "image/png", object{}),
		call("get-annotated-message", "audience", object{"messageType": "error", "includeImage": true}),
		call("get-resource-links", "resource_link", object{"count": 2}),
		call("get-structured-content", "humidity", object{"location": "Chicago"}),
		call("trigger-long-running-operation", "progress: 2/2", object{"duration": 0.1, "steps": 2}).withEvents(2),
		call("trigger-elicitation-request", "Name: Ada", object{}).withEvents(1),
		call("trigger-sampling-request", "a sample", object{"prompt": "hello"}).withEvents(1),
		call("get-roots-list", "file://", object{}).onlyAtNode(),
		list("prompts", "args-prompt"),
		ask("prompts/get", "Lisbon", object{"name": "args-prompt", "arguments": object{"city": "Lisbon"}}),
		ask("completion/complete", "Engineering", object{
			"ref":      object{"type": "ref/prompt", "name": "completable-prompt"},
			"argument": object{"name": "department", "value": "E"},
		}),
		list("resources", document),
		list("resources/templates", "demo://resource/dynamic/text/"),
		ask("resources/read", "Everything Server", object{"uri": document}),
		call("gzip-file-as-resource", "demo://resource/session/a.gz", object{"name": "a.gz", "data": "data:,hello"}).onlyAtNode(),
		ask("resources/read", "application/gzip", object{"uri": "demo://resource/session/a.gz"}),
		ask("resources/subscribe", "", object{"uri": document}),
		call("toggle-subscriber-updates", "updated: "+document, object{}).withEvents(1).onlyAtNode(),
		call("toggle-subscriber-updates", "Stopped", object{}).onlyAtNode(),
	}}
}

func serverFilesystem(t *testing.T, dir string) server {
	if err := os.WriteFile(filepath.Join(dir, "pixel.png"), []byte{0x89, 'P', 'N', 'G', 0, 0xff}, 0o600); err != nil {
		t.Fatal(err)
	}
	note := filepath.Join(dir, "note.txt")
	return server{node: "files", command: mcpPackage(t, "server-filesystem", dir), intent: "read a file", steps: []step{
		list("tools", "read_text_file"),
		// The edit fails on what an earlier visit left, so it proves the write.
		call("write_file", "note.txt", object{"path": note, "content": "draft\r\n"}),
		call("edit_file", "+final", object{"path": note, "edits": []object{{"oldText": "draft", "newText": "final"}}}),
		call("read_text_file", "final", object{"path": note}),
		call("read_media_file", "iVBORwD/", object{"path": filepath.Join(dir, "pixel.png")}),
		call("list_directory", "[FILE] pixel.png", object{"path": dir}),
		call("read_text_file", "ENOENT", object{"path": filepath.Join(dir, "missing.txt")}),
	}}
}
