trust_domain: bank.example
nodes:
  branch: # where a loan officer works
    channels: [mortgages]
  credit-agent:
    channels: [mortgages, lending, compliance]
    roles: [lender]
    agent: {channels: [mortgages]}
  compliance-agent:
    channels: [compliance, screening]
    agent:
      channels: [compliance]
      receives: {parts: [text, data], max_bytes: 1024} # a question, and not the customer's file
  watchlist:
    channels: [screening] # which credit-agent lacks
    tools:
      screen_customer: {effect: read}
  core-banking:
    channels: [lending]
    tools:
      fetch_score: {effect: read, disclose: [customer_id]}
      transfer:
        effect: critical
        roles: [lender]
        when: args.amount > 0 && args.amount <= 500000
        approval: args.amount > 10000
        disclose: [customer_id, amount]
      erase_debts: {effect: critical, roles: [administrator]}
  back-office: # not started
    channels: [lending]
    roles: [administrator]
