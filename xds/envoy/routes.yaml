name: irca
virtual_hosts:
  - name: $node
    domains: ["*"]
    routes:
      - match: {prefix: /}
        route: {cluster: irca-server, timeout: 0s}
