trust_domain: bank.example
nodes:
  credit-agent:
    channels: [finance]
    roles: [lender]
  bank:
    channels: [finance]
    trust: internal
    tools:
      fetch_score: {effect: read, examples: ["how creditworthy is this customer"]}
      search_rates: {effect: read, binding: scoped}
      transfer:
        effect: critical
        roles: [lender]
        when: args.amount <= 10000
        approval: args.amount > 1000
      export_all: {channels: [audit], effect: read, rate: 5/m}

  # These join when the story has ended.
  underwriter:
    channels: [finance, risk]
    trust: internal
    tools:
      assess_loan: {channels: [finance], roles: [lender]}
  fraud-check:
    channels: [risk]
    trust: verified
    publisher: Screening vendor
    tools:
      screen_customer: {effect: read}
  support-agent:
    channels: [support, finance]
  auditor:
    channels: [audit, support, risk]
  crm:
    channels: [support]
    trust: community
    tools:
      find_customer: {effect: read}
