# A TypedStruct spares irca the generated code of each extension.
name: irca
address: $address
enable_reuse_port: false
filter_chains:
  - transport_socket_connect_timeout: 10s
    transport_socket:
      name: tls
      typed_config:
        "@type": type.googleapis.com/xds.type.v3.TypedStruct
        type_url: type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
        value:
          require_client_certificate: true
          disable_stateless_session_resumption: true
          disable_stateful_session_resumption: true
          common_tls_context:
            tls_params: {tls_minimum_protocol_version: TLSv1_3}
            tls_certificate_sds_secret_configs:
              - name: irca-svid
                sds_config: {api_config_source: $service, initial_fetch_timeout: 0s}
            validation_context_sds_secret_config:
              name: irca-nodes
              sds_config: {api_config_source: $service, initial_fetch_timeout: 0s}
    filters:
      - name: http
        typed_config:
          "@type": type.googleapis.com/xds.type.v3.TypedStruct
          type_url: type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          value:
            stat_prefix: $node
            codec_type: HTTP1
            generate_request_id: false
            max_request_headers_kb: 32
            request_headers_timeout: 10s
            stream_idle_timeout: 0s
            common_http_protocol_options: {idle_timeout: 120s}
            rds:
              route_config_name: irca
              config_source: {ads: {}, initial_fetch_timeout: 0s}
            http_filters: $filters
