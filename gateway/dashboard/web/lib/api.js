// Reads the gateway. The credential stays in this tab's session storage: a cookie would reach every port of the host.

const TOKEN = "irca-token";

// Moves a link's credential out of the address bar and the history.
export function takeToken() {
  const token = /^#token=([\w.-]+)/.exec(location.hash)?.[1];
  if (!token) return;
  sessionStorage.setItem(TOKEN, token);
  history.replaceState(null, "", "#map");
}

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export async function get(path, query = {}) {
  const token = sessionStorage.getItem(TOKEN);
  if (!token) throw new Refusal(401, "This page shows what channels hide, so it needs a link that carries a credential.");
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  const response = await fetch(`${path}?${search}`, { headers: { Authorization: `Bearer ${token}` }, credentials: "omit" });
  const body = await response.json();
  if (!response.ok) throw new Refusal(response.status, body.error.message);
  return body;
}
