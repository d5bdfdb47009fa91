package clientconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"irca/internal/hop"
	"irca/internal/wire"
)

func manifest(members string) string {
	return fmt.Sprintf(`{"$schema": %q, %s}`, manifestSchema, members)
}

func pluginServers(members string) string {
	return fmt.Sprintf(`{"$schema": %q, %s}`, serversSchema, members)
}

func writePlugin(t *testing.T, manifestText, serversText string) string {
	dir := resolve(t.TempDir())
	write(t, filepath.Join(dir, manifestFile), manifestText)
	write(t, filepath.Join(dir, serversFile), serversText)
	return dir
}

func TestAPluginHasItsSource(t *testing.T) {
	dir := writePlugin(t, manifest(`"name": "acme.tools", "version": "v-one", "author": {"name": "Acme"}, "hooks": 1, "extensions": 2`), pluginServers(`"mcpServers": {}`))
	for _, path := range []string{dir, filepath.Join(dir, manifestFile), filepath.Join(dir, serversFile)} {
		config := mustRead(t, path)
		if *config.Source != (wire.Source{Name: "acme.tools", Version: "v-one", Author: "Acme"}) || !strings.Contains(config.Notes[0], `["extensions" "hooks"]`) {
			t.Errorf("%s: got %+v", path, config)
		}
	}
}

func TestFaultyPlugins(t *testing.T) {
	good, empty := manifest(`"name": "p"`), pluginServers(`"mcpServers": {}`)
	for _, test := range []struct{ manifest, servers, want string }{
		{`{"name": "p"}`, empty, "$schema"},
		{strings.Replace(good, "1.0.0", "1.1.0", 1), empty, "1.1.0"},
		{manifest(`"name": "My-Plugin"`), empty, `"name" must be`},
		{manifest(`"name": "a--b"`), empty, `"name" must be`},
		{manifest(`"Name": "p"`), empty, `"name" must be`},
		{manifest(`"name": "p", "version": 1`), empty, `"version" must be a string`},
		{manifest(`"name": "p", "keywords": [null]`), empty, `"keywords" must be a list`},
		{manifest(`"name": "p", "author": "Acme"`), empty, `"author" must be an object`},
		{manifest(`"name": "p", "author": {"handle": "a"}`), empty, "handle"},
		{manifest(`"name": "p",`), empty, "plain JSON"},
		{good, `{"mcpServers": {}}`, "$schema"},
		{good, pluginServers(`"mcpServers": {}, "inputs": []`), "inputs"},
		{good, pluginServers(`"mcpServers": null`), "must be an object"},
	} {
		if _, err := Read(writePlugin(t, test.manifest, test.servers), Options{}); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s with %s: got %v, want %q", test.manifest, test.servers, err, test.want)
		}
	}

	dir := t.TempDir()
	if err := os.Symlink(filepath.Join(writePlugin(t, good, empty), manifestFile), filepath.Join(dir, manifestFile)); err != nil {
		t.Fatal(err)
	}
	if _, err := Read(dir, Options{}); err == nil || !strings.Contains(err.Error(), "leads out") {
		t.Errorf("a manifest outside the plugin: got %v", err)
	}
}

func TestPluginEntries(t *testing.T) {
	const data = "/nonexistent/data"
	root := writePlugin(t, manifest(`"name": "p"`), "")
	if err := os.Symlink(t.TempDir(), filepath.Join(root, "out")); err != nil {
		t.Fatal(err)
	}
	env := []string{"PLUGIN_ROOT=" + root, "PLUGIN_DATA=" + data}
	for entry, want := range map[string]Server{
		`"type": "stdio", "command": "./bin/s", "args": ["${PLUGIN_DATA}/a", "${env:TOKEN}", "${HOME}"], "env": {"C": "${PLUGIN_ROOT}/c"}`: {
			Command: []string{root + "/bin/s", data + "/a", "${env:TOKEN}", "${HOME}"}, Env: append([]string{"C=" + root + "/c"}, env...), Dir: root,
		},
		`"type": "stdio", "command": "npx", "cwd": "${PLUGIN_DATA}/w"`:                        {Command: []string{"npx"}, Env: env, Dir: data + "/w"},
		`"type": "sse", "url": "http://[::1]:1/s", "headers": {"X-Tenant": "${PLUGIN_ROOT}"}`: {URL: "http://[::1]:1/s", SSE: true, Header: hop.Header{{Name: "X-Tenant", Value: "${PLUGIN_ROOT}"}}},

		`"command": "s"`:                                                       {Problem: `"type" must be`},
		`"type": "http", "url": "https://h"`:                                   {Problem: `"type" must be`},
		`"type": "stdio", "command": "s", "disabled": false`:                   {Problem: "disabled"},
		`"type": "stdio", "command": "s", "url": "https://h"`:                  {Problem: "url"},
		`"type": "stdio", "command": "/bin/sh"`:                                {Problem: "one program"},
		`"type": "stdio", "command": "npx -y s"`:                               {Problem: "one program"},
		`"type": "stdio", "command": "${PLUGIN_ROOT}/s"`:                       {Problem: "one program"},
		`"type": "stdio", "command": "./../s"`:                                 {Problem: "leads out"},
		`"type": "stdio", "command": "./out/s"`:                                {Problem: "leads out"},
		`"type": "stdio", "command": "s", "cwd": "data"`:                       {Problem: "must start with"},
		`"type": "stdio", "command": "s", "cwd": "./out"`:                      {Problem: "leads out"},
		`"type": "stdio", "command": "s", "cwd": "${PLUGIN_DATA}/.."`:          {Problem: "leads out"},
		`"type": "stdio", "command": "s", "env": {"PLUGIN_ROOT": "/"}`:         {Problem: "may not set"},
		`"type": "stdio", "command": "s", "env": {"A": 1}`:                     {Problem: "object of strings"},
		`"type": "sse", "url": "http://example.com/s"`:                         {Problem: "must use https"},
		`"type": "sse", "url": "https://u@h/s"`:                                {Problem: "no user"},
		`"type": "sse", "url": "https://h/s#"`:                                 {Problem: "no fragment"},
		`"type": "sse", "url": "https://h/s", "headers": {"A": "1", "a": "2"}`: {Problem: "twice"},
	} {
		write(t, filepath.Join(root, serversFile), pluginServers(`"mcpServers": {"a": {`+entry+`}}`))
		checkServer(t, entry, mustRead(t, root).Servers[0], want)
	}
}
