// Asks the server, with the token. That is kept for this tab only, and never goes into the address.

const PATIENCE = 15000;

export const hasToken = () => Boolean(sessionStorage.token);

export function setToken(token) {
  // A header can hold only plain characters.
  sessionStorage.token = token.trim().replace(/[^ -~]/g, "?");
}

// Returns the answer, or the status and the message of a refusal. A proxy that cannot reach the
// server answers too, so anything that is not clearly the server's own counts as no connection.
export async function ask(path, fields, signal) {
  const headers = hasToken() ? { Authorization: `Bearer ${sessionStorage.token}` } : {};
  try {
    const limit = AbortSignal.any([signal, AbortSignal.timeout(PATIENCE)]);
    const response = await fetch(`${path}?${new URLSearchParams(fields)}`, { headers, signal: limit });
    const [{ ok, status }, body] = [response, await response.json()];
    if (ok && body.again) return { answer: body };
    if (status <= 500 && Number.isInteger(body.code) && body.message) return { status, message: body.message };
  } catch {
    // The caller tries again.
  }
  return null;
}
