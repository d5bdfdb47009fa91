# Three gateways on a PostgreSQL that you run. Create the Secret first, in the release's namespace:
#   kubectl -n irca create secret generic irca-database --from-literal=url=postgres://... --from-literal=key="$(openssl rand -base64 32)"
# A release that runs on SQLite must be moved first: see docs/kubernetes.md.
replicas: 3
database:
  secret: irca-database
