version: 1
trust_domain: bank.example
nodes:
  "*-agent": {channels: [finance], roles: [lender], updates: auto}
  rival: {tenant: other}
  bank:
    channels: [finance]
    digests: [sha256:5d42579484d63578adc88ad095434c935d42579484d63578adc88ad095434c93]
    tools:
      rates: {effect: read, binding: scoped, examples: [what are the rates]}
      transfer: {effect: critical, roles: [lender], channels: [finance, audit]}
    prompts: {review_*: {roles: [lender]}}
    resources: {"file:///srv/*": {channels: [audit]}}
    methods: {skills/list: {effect: read}}
