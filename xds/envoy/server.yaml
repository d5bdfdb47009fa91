name: irca-server
type: $discovery
dns_lookup_family: ALL
connect_timeout: 3s
# The guard caps each caller, so that one cannot use up a limit that all share.
circuit_breakers:
  thresholds: [{max_connections: 1000000, max_pending_requests: 1000000, max_requests: 1000000}]
typed_extension_protocol_options:
  envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
    "@type": type.googleapis.com/xds.type.v3.TypedStruct
    type_url: type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
    value:
      # Below common servers' keep-alive, since a request that meets a closing connection is not sent again.
      common_http_protocol_options: {idle_timeout: 1.5s}
      explicit_http_config:
        http_protocol_options: {allow_chunked_length: true}
load_assignment:
  cluster_name: irca-server
  endpoints:
    - lb_endpoints:
        - endpoint:
            address: $address
