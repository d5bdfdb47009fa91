node: {id: irca, cluster: irca}
dynamic_resources:
  ads_config: $service
  cds_config: {ads: {}, initial_fetch_timeout: 0s}
  lds_config: {ads: {}, initial_fetch_timeout: 0s}
static_resources:
  clusters: [$sidecar]
