trust_domain: bank.example
nodes:
  credit-agent:
    channels: [finance]
    roles: [lender]
  bank:
    channels: [finance]
    tools:
      fetch_score: {effect: read, examples: ["how creditworthy is this customer"]}
      search_rates: {effect: read, binding: scoped}
      transfer: {effect: critical, roles: [lender]}
      export_all: {channels: [audit]}
