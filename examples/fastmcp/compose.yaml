# This example in containers. See docs/vm.md.
name: irca-example

x-irca: &irca
  build: ../..
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  gateway:
    <<: *irca
    command: [gateway, --policy, /etc/irca/policy.yaml, --listen, ":8470"]
    volumes: ["gateway:/data", "./policy.yaml:/etc/irca/policy.yaml:ro"]

  bank:
    <<: *irca
    command: [sidecar, --node, bank, --gateway, "https://gateway:8470", --listen, ":8471", --upstream, "http://127.0.0.1:8000/mcp"]
    environment: {IRCA_JOIN: "${BANK_TOKEN:-}"}
    volumes: ["bank:/data"]

  # It listens on its sidecar's loopback, so no other container can reach it.
  bank-server:
    image: python:3.13-slim
    network_mode: service:bank
    command: [sh, -c, "pip install --quiet fastmcp && exec fastmcp run /bank.py --transport http --port 8000 --no-banner"]
    volumes: ["./bank.py:/bank.py:ro"]

  # An agent's container would join it with `network_mode: service:credit-agent`.
  credit-agent:
    <<: *irca
    command: [sidecar, --node, credit-agent, --gateway, "https://gateway:8470"]
    environment: {IRCA_JOIN: "${AGENT_TOKEN:-}", IRCA_EGRESS: "127.0.0.1:8472"}
    volumes: ["credit-agent:/data"]

volumes: {gateway: {}, bank: {}, credit-agent: {}}
