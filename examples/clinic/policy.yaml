trust_domain: clinic.example
nodes:
  staff: # where the clinic's people work
    channels: ["#triage-general", "#pediatrics", "#oncology"]
  # Each agent takes requests on its own channel only, and not on the one where it finds its tools.
  triage:
    channels: ["#triage-general", "#citas"]
    agent: {channels: ["#triage-general"]}
  pediatrics:
    channels: ["#pediatrics", "#citas"]
    agent: {channels: ["#pediatrics"]}
  oncology:
    channels: ["#oncology", "#historial-medico"]
    agent: {channels: ["#oncology"]}
  appointments:
    channels: ["#citas"]
    tools:
      list_visits: {effect: read}
      book_visit: {effect: write}
  records:
    channels: ["#historial-medico"]
    tools:
      fetch_history: {effect: read}
