// Requests to the Calipers server. A refusal becomes an error with the server's own words, and its status.

export class Unreachable extends Error {}

export async function request(path, { query, body, method = body ? "POST" : "GET" } = {}) {
  const content = body && { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, { method, ...content }).catch(() => {
    throw new Unreachable("the Calipers server cannot be reached");
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  const words = typeof detail === "string" ? detail : `the server refused (${response.status})`;
  throw Object.assign(new Error(words), { status: response.status });
}

export const ask = async (...given) => (await request(...given)).json();
