- name: irca.chain
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.filters.http.set_filter_state.v3.Config
    on_request_headers:
      - object_key: irca.chain
        factory_key: envoy.string
        format_string:
          text_format_source: {inline_string: "%DOWNSTREAM_PEER_CHAIN_SERIALS%"}
- name: irca.guard
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
    grpc_service:
      envoy_grpc: {cluster_name: irca-sidecar}
    failure_mode_allow: false
    status_on_error: {code: NotExtended}
    message_timeout: 3600s
    processing_mode:
      request_header_mode: SEND
      request_body_mode: FULL_DUPLEX_STREAMED
      request_trailer_mode: SEND
      response_header_mode: SEND
      response_body_mode: FULL_DUPLEX_STREAMED
      response_trailer_mode: SEND
    request_attributes:
      - connection.peer_certificate
      - connection.peer_certificate_valid
      - filter_state['irca.chain']
    response_attributes:
      - response.code_details
    mutation_rules: {allow_all_routing: true, allow_envoy: true, disallow_is_error: true}
    allow_content_length_header: true
