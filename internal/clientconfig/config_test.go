package clientconfig

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"irca/internal/hop"
	"irca/internal/wire"
)

const secret = "s3cr3t-value"

var environ = []string{"HOME=/home/ada", "TOKEN=" + secret, "EMPTY=", "NESTED=${env:TOKEN}", "IRCA_INPUT_API_KEY=typed"}

func write(t testing.TB, path, text string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func mustRead(t *testing.T, path string) *Config {
	t.Helper()
	config, err := Read(path, Options{Environ: environ, PluginData: "/nonexistent/data"})
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func TestAFileReadsAlikeHoweverItIsSaved(t *testing.T) {
	const clean = "{\n\"mcpServers\": {\n\"a\": {\"command\": \"run\", \"args\": [\"é\", \"http://x/*y*/\"]}\n}\n}"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	commented := strings.ReplaceAll(clean, "\n", " // c\n") + " /* d */ // no newline"
	want := []Server{{Name: "a", Node: "a", Command: []string{"run", "é", "http://x/*y*/"}}}
	for name, text := range map[string]string{
		"clean": clean, "BOM": "\ufeff" + clean, "UTF-16": utf16, "comments": commented,
		"CRLF":            strings.ReplaceAll(commented, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(commented, "\n", "\r"),
		"trailing commas": strings.NewReplacer("]", ",],", "\n}", ",\n}").Replace(clean),
		"letter case":     strings.NewReplacer("mcpServers", "mcpservers", "command", "Command").Replace(clean),
	} {
		if got := mustRead(t, write(t, filepath.Join(t.TempDir(), "c.json"), text)).Servers; !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestFormats(t *testing.T) {
	const servers = `{"a": {"command": "run"}}`
	for _, test := range []struct {
		path, text string
		format     Format
		inProject  bool
	}{
		{"claude_desktop_config.irca.json", `{"globalShortcut": "", "mcpServers": %s}`, ClaudeDesktop, false},
		{".cursor/mcp.json", `{"mcpServers": %s}`, Cursor, true},
		{".vscode/mcp.json", `{"inputs": [], "servers": %s}`, VSCode, true},
		{"User/settings.json", `{"editor.tabSize": 2, "mcp": {"servers": %s}}`, VSCodeSettings, false},
		{".vscode/settings.json", `{"mcp.servers": %s}`, VSCodeSettings, true},
		{".mcp.json", `{"mcpServers": %s}`, Portable, true},
	} {
		dir := t.TempDir()
		config := mustRead(t, write(t, filepath.Join(dir, test.path), fmt.Sprintf(test.text, servers)))
		if config.Format != test.format || len(config.Servers) != 1 || (config.Servers[0].Dir == dir) != test.inProject {
			t.Errorf("%s: got %+v", test.path, config)
		}
	}
}

func TestFaultyFiles(t *testing.T) {
	for text, want := range map[string]string{
		"":                 "is empty",
		"```json\n{}\n```": "Markdown fence",
		"[]":               "one JSON object",
		"{}":               "lists no servers",
		"{\"mcpServers\": {\r\n\"a\": {},\r\n// c\r\n\"a\": {}}}":      `c.json:4: duplicate key "a"`,
		"{\"servers\": {\"a\": {\"env\": {\"K\": 1,\n\"K\": 2}}}}":     `c.json:2: duplicate key "K"`,
		"{\"mcpServers\": {\"a\": {\"env\": {\n\"K\": " + secret + "}": "c.json:2:6: not valid JSON",
		`{"mcpServers": {"a": {}}, "servers": {"b": {}}}`:              "more than one",
		`{"mcpServers": []}`:                  `"mcpServers" must be an object`,
		"{\"mcpServers\": {\"caf\xe9\": {}}}": "save it as UTF-8",
		strings.Repeat("[", maxBrackets+1):    "objects and lists",
	} {
		_, err := Read(write(t, filepath.Join(t.TempDir(), "c.json"), text), Options{})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("%.80q: got %v, want %q", text, err, want)
		}
	}
}

func TestEntries(t *testing.T) {
	dir := t.TempDir()
	write(t, filepath.Join(dir, ".env"), "\ufeffA=file\r\nB=file\r\n")
	spaced := write(t, filepath.Join(dir, "my server"), "")
	command := func(words ...string) Server { return Server{Command: words, Dir: dir} }
	const vscode, portable, cursor = ".vscode/mcp.json", ".mcp.json", ".cursor/mcp.json"
	for _, test := range []struct {
		file, entry string
		want        Server // a Problem is a part of the real one
	}{
		{vscode, `{"command": "~/x", "args": ["${workspaceFolder}${/}a", "${workspaceFolderBasename}", "${userHome}${pathSeparator}", "~/b", 8080]}`,
			command("/home/ada/x", dir+"/a", filepath.Base(dir), "/home/ada/", "/home/ada/b", "8080")},
		{vscode, `{"command": "x", "args": ["${env:TOKEN}", "${env:EMPTY}", "${env:NESTED}", "${input:api-key}", "${input:port}"]}`,
			command("x", secret, "", "${env:TOKEN}", "typed", "80")},
		{portable, `{"command": "x", "args": ["${TOKEN}", "${UNSET:-a:b}", "${EMPTY:-c}", "${x.y}", "$TOKEN"]}`, command("x", secret, "a:b", "c", "${x.y}", "$TOKEN")},
		{cursor, `{"command": "sh", "args": ["-c", "echo ${TOKEN}"]}`, command("sh", "-c", "echo ${TOKEN}")},
		{portable, `{"command": "x", "args": ["A:${OWN}"], "env": {"OWN": "1"}}`, Server{Command: []string{"x", "A:${OWN}"}, Env: []string{"OWN=1"}, Dir: dir}},
		{vscode, `{"command": "x", "cwd": "sub", "envFile": ".env", "env": {"B": 1.50, "C": true, "D": null}}`,
			Server{Command: []string{"x"}, Env: []string{"A=file", "B=file", "B=1.50", "C=true", "D"}, Dir: dir + "/sub"}},
		{cursor, `{"command": "npx -y server"}`, command("npx", "-y", "server")},
		{cursor, `{"command": "` + spaced + `", "args": null}`, command(spaced)},
		{cursor, `{"serverUrl": "https://h", "headers": {"X-Key": "${env:TOKEN}"}}`, Server{URL: "https://h/", Header: hop.Header{{Name: "X-Key", Value: secret}}}},
		{vscode, `{"type": "sse", "url": "https://h/events"}`, Server{URL: "https://h/events", SSE: true}},
		{vscode, `{"type": "http", "url": "unix:///run/s.sock#/mcp"}`, Server{URL: "unix:/run/s.sock:/mcp"}},

		{cursor, `{"command": "${env:UNSET}", "disabled": true}`, Server{Disabled: true}},
		{cursor, `{"command": "x", "enabled": false}`, Server{Disabled: true}},
		{cursor, `{"command": "/usr/bin/irca", "args": ["up", "mcp.json", "--stdio"]}`, Server{Self: true}},
		{cursor, `{"command": "sh", "args": ["-c", "exec irca up mcp.json --stdio"]}`, Server{Self: true}},
		{cursor, `{"url": "http://127.0.0.1:8472/mcp/all"}`, Server{Self: true}},

		{vscode, `{"command": "x", "env": {"K": "${input:db.pass}"}}`, Server{Problem: "set IRCA_INPUT_DB_PASS"}},
		{vscode, `{"command": "${input:Port}"}`, Server{Problem: `has no id "Port"`}},
		{vscode, `{"command": "x", "envFile": "${env:UNSET}/e"}`, Server{Problem: "UNSET is not set"}},
		{portable, `{"url": "${UNSET}/mcp"}`, Server{Problem: "UNSET is not set"}},
		{vscode, `{"command": "${config:python.path}"}`, Server{Problem: "only the editor knows"}},
		{vscode, `{"command": "x", "envFile": "missing"}`, Server{Problem: "envFile"}},
		{vscode, `{"command": "x", "sandboxEnabled": true}`, Server{Problem: "no sandbox"}},
		{cursor, `{"command": "x", "disabled": "true"}`, Server{Problem: "true or false"}},
		{cursor, `{"command": "x", "args": "` + secret + `"}`, Server{Problem: `"args" must be a list`}},
		{cursor, `{"command": "x '` + secret + `'"}`, Server{Problem: "quoting"}},
		{cursor, `{"command": "x", "url": "https://h"}`, Server{Problem: "either"}},
		{cursor, `{"type": "ws", "url": "ws://h"}`, Server{Problem: "not served"}},
		{cursor, `{"url": "h/` + secret + `"}`, Server{Problem: "must look like"}},
		{cursor, `{"url": "https://h", "headers": {"A": "` + secret + `\r\nB: c"}}`, Server{Problem: "line break"}},
		{cursor, `7`, Server{Problem: "must be an object"}},
	} {
		key := map[bool]string{true: "servers", false: "mcpServers"}[test.file == vscode]
		text := fmt.Sprintf(`{"inputs": [{"id": "port", "default": 80}, {"id": "db.pass"}], %q: {"a": %s, "b": {"command": "fine"}}}`, key, test.entry)
		servers := mustRead(t, write(t, filepath.Join(dir, test.file), text)).Servers
		if checkServer(t, test.entry, servers[0], test.want); !servers[1].Runs() {
			t.Errorf("%s cost the other server", test.entry)
		}
	}
}

func checkServer(t *testing.T, entry string, got, want Server) {
	t.Helper()
	if want.Problem != "" && strings.Contains(got.Problem, want.Problem) && !strings.Contains(got.Problem, secret) {
		want.Problem = got.Problem
	}
	if want.Name, want.Node, want.Expanded = got.Name, got.Node, got.Expanded; !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", entry, got, want)
	}
}

func nodesOf(t *testing.T, names []string) map[string]string {
	servers := make([]Server, len(names))
	for i, name := range names {
		servers[i].Name = name
	}
	if err := nameNodes(servers, []string{"all"}); err != nil {
		t.Fatal(err)
	}
	nodes := map[string]string{}
	for _, s := range servers {
		nodes[s.Name] = s.Node
	}
	return nodes
}

func TestNodeNames(t *testing.T) {
	nodes := nodesOf(t, []string{"github", "GitHub", "My Café", "io.x/y", "天気", "all"})
	for name, want := range map[string]string{"github": "github$", "GitHub": "github-", "My Café": "my-cafe$", "io.x/y": "io-x-y$", "天気": "server-", "all": "all-"} {
		if !strings.HasPrefix(nodes[name]+"$", want) {
			t.Errorf("%s is called %s", name, nodes[name])
		}
	}
}

func TestNodeNamesAreValidDistinctAndIndependentOfOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", "A", "ll", " ", "-", "_", ".", "é", "天", strings.Repeat("x", 62)}
	for range 300 {
		names := make([]string, 12)
		for i := range names {
			for range random.IntN(4) {
				names[i] += pieces[random.IntN(len(pieces))]
			}
		}
		slices.Sort(names)
		names = slices.Compact(names)
		nodes, seen := nodesOf(t, names), map[string]bool{"all": true}
		for name, node := range nodes {
			if wire.CheckName(node) != nil || seen[node] {
				t.Fatalf("%q of %q is called %q", name, names, node)
			}
			seen[node] = true
		}
		if slices.Reverse(names); !reflect.DeepEqual(nodes, nodesOf(t, names)) {
			t.Fatalf("the names of %q depend on their order", names)
		}
	}
}

func TestRedactor(t *testing.T) {
	dir := t.TempDir()
	redactor := Server{
		Command: []string{"npx", "@scope/server-filesystem", "--token", "one-111", "--api-key=two-222", "postgres://u:three-333@db/x", "ghp_0123456789abcdefghij", dir},
		Env:     []string{"A=four\"444", "ROOT=" + dir, "DEBUG=1", "PEM=five-555\nsix-666"},
		Header:  hop.Header{{Name: "Authorization", Value: "Bearer seven-777"}},
		URL:     "https://h/s/0123456789abcdefghijk/mcp?key=eight-888",
	}.Redactor()
	for _, text := range []string{"one-111", "two-222", "three-333", "ghp_0123456789abcdefghij", `four"444`, `four\"444`, "six-666", "seven-777", "0123456789abcdefghijk", "eight-888"} {
		if got := redactor.Replace("bad: " + text); got != "bad: [hidden]" {
			t.Errorf("%s shows as %q", text, got)
		}
	}
	if text := "npx: 1 error in @scope/server-filesystem at " + dir; redactor.Replace(text) != text {
		t.Errorf("hid too much: %s", redactor.Replace(text))
	}
}

func FuzzRead(f *testing.F) {
	f.Add(`{"servers": {"a": {"command": "x ${input:a}", "env": {"A": 1},}, /**/ "B": {"url": "unix://${/}"}}}`)
	f.Add(`{"mcpServers": {"a": {"command": "${A:- }", "args": ["\ud800"]}, "a": null}}`)
	path := filepath.Join(f.TempDir(), "c.json")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(strings.ToLower(text), "envfile") {
			t.Skip("it would open whatever path the fuzzer makes up")
		}
		config, err := Read(write(t, path, text), Options{Environ: environ})
		if err != nil {
			return
		}
		for _, s := range config.Servers {
			if s.Redactor(); wire.CheckName(s.Node) != nil || s.Runs() && (len(s.Command) > 0) == (s.URL != "") {
				described, _ := json.Marshal(s)
				t.Errorf("read %s", described)
			}
		}
	})
}
