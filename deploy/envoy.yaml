# Envoy in front of `warmroute serve --endpoint-picker 127.0.0.1:9002`. It needs Envoy 1.34 or later.
#     envoy -c deploy/envoy.yaml
# docs/guides/envoy.md explains it. The tests run this file, with other ports.

static_resources:
  listeners:
    - name: clients
      address:
        socket_address: {address: 127.0.0.1, port_value: 10000}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: clients
                use_remote_address: true # so that clients' x-envoy-* headers are dropped
                request_headers_timeout: 10s
                stream_idle_timeout: 3700s # the gateway's own limits come first, with clearer errors
                route_config:
                  virtual_hosts:
                    - name: engines
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          route: {cluster: replicas, timeout: 0s}
                http_filters:
                  - name: envoy.filters.http.ext_proc
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
                      grpc_service:
                        envoy_grpc: {cluster_name: warmroute}
                      failure_mode_allow: false
                      processing_mode:
                        request_header_mode: SEND
                        request_body_mode: FULL_DUPLEX_STREAMED
                        request_trailer_mode: SEND
                        response_header_mode: SEND
                        response_body_mode: FULL_DUPLEX_STREAMED
                        response_trailer_mode: SEND
                      # Tells a replica that is down from one that answers 503.
                      response_attributes: [response.code_details]
                      metadata_options:
                        forwarding_namespaces:
                          untyped: [envoy.lb, envoy.lb.subset_hint]
                        receiving_namespaces:
                          untyped: [envoy.lb]
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

  clusters:
    - name: warmroute
      type: STRICT_DNS # a name with several addresses spreads requests over several gateways
      connect_timeout: 2s
      load_assignment:
        cluster_name: warmroute
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: 127.0.0.1, port_value: 9002}
      health_checks:
        - grpc_health_check: {service_name: envoy.service.ext_proc.v3.ExternalProcessor}
          timeout: 2s
          interval: 1s
          no_traffic_interval: 1s
          healthy_threshold: 1
          unhealthy_threshold: 2
      common_lb_config:
        update_merge_window: 0s # or workers would go on using a stopped gateway for another second
      circuit_breakers: # the defaults would refuse the 1,025th open request
        thresholds:
          - {max_requests: 100000, max_pending_requests: 100000}
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options: {}

    - name: replicas
      type: ORIGINAL_DST
      lb_policy: CLUSTER_PROVIDED
      connect_timeout: 2s
      # The destination comes from the picker's metadata and not from its header, so no client can name one.
      original_dst_lb_config:
        metadata_key:
          key: envoy.lb
          path: [{key: x-gateway-destination-endpoint}]
      circuit_breakers:
        thresholds:
          - {max_connections: 100000, max_requests: 100000, max_pending_requests: 100000}
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          common_http_protocol_options: {idle_timeout: 4s} # engines close theirs after 5 s
          explicit_http_config:
            http_protocol_options: {}
