const tokenKey = "warmroute-admin-token";
const patienceMs = 8000;

export class HttpError extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem(tokenKey) !== null;

/** @param {string} token */
export const setToken = (token) => sessionStorage.setItem(tokenKey, token);

/** @param {string} path relative, so that the page works below a reverse proxy's prefix */
async function fetched(path) {
  const token = sessionStorage.getItem(tokenKey);
  const reply = await fetch(path, {
    headers: token ? { authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(patienceMs),
  });
  if (!reply.ok) throw new HttpError(reply.status, await reply.text());
  return reply;
}

/** @param {string} path */
const get = async (path) => (await fetched(path)).json();

export const tenantsCsv = async () => (await fetched("api/tenants.csv")).blob();

/** @returns {Promise<Status>} */
export const status = () => get("api/status");

/** @param {string} range @param {string} pool @returns {Promise<{steps: Step[]}>} */
export const history = (range, pool) => get(`api/history?range=${range}&pool=${encodeURIComponent(pool)}`);

/** @param {string} pool @param {boolean} failed @returns {Promise<{requests: Routed[]}>} */
export const requests = (pool, failed) => get(`api/requests?pool=${encodeURIComponent(pool)}&failed=${failed}`);

/** @param {string} id @returns {Promise<Explained>} */
export const explained = (id) => get(`api/requests/${encodeURIComponent(id)}`);
