trust_domain: bank.example
nodes:
  credit-agent:
    channels: [finance]
  bank:
    channels: [finance]
    tools:
      fetch_score: {effect: read, examples: ["how creditworthy is this customer"]}
      deposit: {effect: write}
      export_accounts: {effect: read, channels: [audit]} # hidden from credit-agent
