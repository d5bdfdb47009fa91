api_type: GRPC
grpc_services:
  - envoy_grpc:
      cluster_name: irca-sidecar
      retry_policy:
        retry_back_off: {base_interval: 0.05s, max_interval: 1s}
