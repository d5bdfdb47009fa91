# mTLS, a JWT, RBAC and an access log. What costs CPU and is none of those is off.
stats_config:
  stats_matcher: {reject_all: true}
static_resources:
  clusters:
    - name: shop
      load_assignment:
        cluster_name: shop
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: "{{.Upstream.Addr}}", port_value: {{.Upstream.Port}}}}}
  listeners:
    - address: {socket_address: {address: "{{.Listen.Addr}}", port_value: {{.Listen.Port}}}}
      filter_chains:
        - transport_socket:
            name: tls
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
              require_client_certificate: true
              common_tls_context:
                tls_params: {tls_minimum_protocol_version: TLSv1_3}
                tls_certificates:
                  - {certificate_chain: {filename: "{{.SVID}}"}, private_key: {filename: "{{.SVID}}"}}
                validation_context: {trusted_ca: {filename: "{{.Bundle}}"}}
          filters:
            - name: http
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: shop
                codec_type: HTTP1
                generate_request_id: false
                route_config:
                  virtual_hosts:
                    - {name: shop, domains: ["*"], routes: [{match: {prefix: /}, route: {cluster: shop}}]}
                access_log:
                  - name: file
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.access_loggers.file.v3.FileAccessLog
                      path: "{{.Dir}}/access.log"
                      log_format:
                        text_format_source:
                          inline_string: "%START_TIME% %DOWNSTREAM_PEER_URI_SAN% %DYNAMIC_METADATA(envoy.filters.http.jwt_authn:claims:jti)% %REQ(mcp-name)% %DURATION% status=%RESPONSE_CODE%\n"
                http_filters:
                  - name: envoy.filters.http.jwt_authn
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.jwt_authn.v3.JwtAuthentication
                      providers:
                        gateway:
                          issuer: spiffe://shop.example/gateway
                          audiences: [spiffe://shop.example/node/shop]
                          local_jwks: {inline_string: '{"keys":[{"kty":"OKP","crv":"Ed25519","alg":"EdDSA","x":"{{.PublicKey}}"}]}'}
                          from_headers: [{name: Authorization, value_prefix: "Bearer "}]
                          payload_in_metadata: claims
                          {{- if .CachesTokens}}
                          jwt_cache_config: {jwt_cache_size: 100}
                          {{- end}}
                      rules:
                        - {match: {prefix: /}, requires: {provider_name: gateway}}
                  - name: envoy.filters.http.rbac
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC
                      rules:
                        action: ALLOW
                        policies:
                          quote:
                            permissions:
                              - header: {name: mcp-name, string_match: {exact: quote}}
                            principals:
                              - and_ids:
                                  ids:
                                    - authenticated: {principal_name: {exact: "spiffe://shop.example/node/agent"}}
                                    - sourced_metadata:
                                        metadata_matcher:
                                          filter: envoy.filters.http.jwt_authn
                                          path: [{key: claims}, {key: permitted_action}]
                                          value: {string_match: {exact: shop/quote}}
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
                      dynamic_stats: false
                      suppress_envoy_headers: true
