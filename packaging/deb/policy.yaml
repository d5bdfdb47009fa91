# Who may call what. The gateway reloads this file when it changes.
# Reference: /usr/share/doc/irca/docs/policy.md
trust_domain: mesh.example # choose it before the first start: it cannot change later
nodes:
  example-agent: {channels: [example]}
  example-server: {channels: [example]}
