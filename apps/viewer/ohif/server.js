// Requests to the Calipers server. A refusal becomes an error with the server's own words.

export async function ask(path, { query, work, method = "POST" } = {}) {
  const body = work && new FormData();
  body?.append("work", new Blob([JSON.stringify(work)]));
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, { method, body }).catch(() => {
    throw new Error("the Calipers server cannot be reached; your edits are still on this page");
  });
  const reply = await response.json();
  if (!response.ok) {
    throw new Error(typeof reply.detail === "string" ? reply.detail : `the server refused (${response.status})`);
  }
  return reply;
}
