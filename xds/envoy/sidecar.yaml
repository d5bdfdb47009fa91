name: irca-sidecar
typed_extension_protocol_options:
  envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
    "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
    explicit_http_config:
      http2_protocol_options: {}
circuit_breakers:
  thresholds: [{max_pending_requests: 1000000, max_requests: 1000000}]
load_assignment:
  cluster_name: irca-sidecar
  endpoints:
    - lb_endpoints:
        - endpoint:
            address: $address
