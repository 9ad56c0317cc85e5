// The gateway's API, as far as the page uses it. openapi.json is the reference.

/**
 * @typedef {object} Server
 * @property {string} version
 * @property {string} started
 * @property {string[]} listen
 * @property {number} sessions
 * @property {Record<string, number>} drops
 * @property {?string} store_error
 * @property {?string} retention_error
 * @property {?string} config_error
 *
 * @typedef {object} Status
 * @property {?Server} server
 * @property {number} devices
 * @property {number} revoked
 * @property {number} suspended
 * @property {number} never_seen
 * @property {number} overdue
 * @property {number} clone_warnings
 * @property {Record<string, number>} classes
 * @property {Record<string, number>} suites
 * @property {Record<string, number>} firmware
 * @property {number} readings
 * @property {number} pending_commands
 * @property {number} store_bytes
 *
 * @typedef {object} Device
 * @property {string} name
 * @property {string} class
 * @property {Record<string, string>} tags
 * @property {?string} suite
 * @property {?string} last_seen
 * @property {boolean} revoked
 * @property {boolean} suspended
 * @property {boolean} overdue
 * @property {?string} address
 * @property {?string} firmware
 * @property {?number} interval_seconds
 * @property {?string} clone_warning
 * @property {?{time: string, cause: string}} last_failure
 * @property {?{time: string, cause: string, addresses: string[]}} last_reset
 * @property {number} readings
 * @property {number} lost_readings
 * @property {number} pending_commands
 *
 * @typedef {{time: string, kind: string, detail: string}} LinkEvent
 * @typedef {Device & {history: LinkEvent[], commands: Command[]}} DeviceDetails
 * @typedef {{total: number, skipped: number, cursor: ?string, more: boolean}} Paging
 * @typedef {Paging & {devices: Device[]}} DevicePage
 *
 * @typedef {number | bigint | boolean | string} Value
 *
 * @typedef {object} Reading
 * @property {string} device
 * @property {string} name
 * @property {Value} value
 * @property {string} [digits] A number as the gateway wrote it.
 * @property {?string} unit
 * @property {?string} time
 * @property {string} received
 *
 * @typedef {number | bigint | boolean} Plotted
 * @typedef {{time: string, mean: number, low: Plotted, high: Plotted, last: Plotted, count: number}} Point
 * @typedef {{name: string, unit: ?string, latest: Reading, points: Point[]}} Series
 * @typedef {{series: Series[], complete: boolean}} SeriesList
 *
 * @typedef {object} Command
 * @property {number} id
 * @property {string} command
 * @property {string} state
 * @property {string} created
 * @property {string} expires
 * @property {?string} finished
 * @property {?string} result
 *
 * @typedef {{key: string, value: Value, state: string, reason: ?string, source: string}} Setting
 *
 * @typedef {object} FleetEvent
 * @property {string} time
 * @property {string} kind
 * @property {?string} device
 * @property {?string} actor
 * @property {string} detail
 * @typedef {{events: FleetEvent[], cursor: number, more: boolean}} EventPage
 *
 * @typedef {object} Rollout
 * @property {string} version
 * @property {string} state
 * @property {?string} reason
 * @property {string} started
 * @property {Record<string, number>} devices
 * @property {number} silent
 * @property {Record<string, number>} failures
 * @typedef {{device: string, state: string, reason: ?string, since: string}} Update
 *
 * @typedef {{may_command: boolean, scopes: string[], tag: ?string}} Rights
 */

export class NoAnswer extends Error {}

/** The gateway answered, and said no. */
export class Refusal extends Error {
  /**
   * @param {string} message
   * @param {number} status
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** Longer than the gateway takes to give up on a read, and on a change. */
const PATIENCE_MS = 20_000;
const CHANGE_PATIENCE_MS = 60_000;

let clockOffset = 0;

/** The time by the gateway's clock, which stamped everything on the page. */
export function now() {
  return Date.now() + clockOffset;
}

/**
 * @template T
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {Record<string, string> | URLSearchParams} [parameters]
 * @returns {Promise<T>}
 */
export function get(path, signal, parameters = {}) {
  const limited = AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]);
  return request(`${path}?${new URLSearchParams(parameters)}`, { signal: limited });
}

/**
 * A request with `token`, or else with whatever password the browser has. A token goes without that
 * password, since a refusal would make the browser forget it and ask for another.
 * @template T
 * @param {string} method
 * @param {string} path
 * @param {?string} token
 * @param {object} [body]
 * @returns {Promise<T>}
 */
export function call(method, path, token, body) {
  const headers = new Headers(body ? { "content-type": "application/json" } : {});
  if (token !== null) headers.set("authorization", `Bearer ${token}`);
  return request(path, {
    method,
    headers,
    body: body ? JSON.stringify(body) : null,
    credentials: token === null ? "same-origin" : "omit",
    signal: AbortSignal.timeout(CHANGE_PATIENCE_MS),
  });
}

/**
 * Whether the gateway itself answers, however its store is doing.
 * @param {number} patience
 */
export async function isAnswering(patience) {
  try {
    const response = await fetch(address("health"), { signal: AbortSignal.timeout(patience) });
    return "status" in (await response.json());
  } catch {
    return false;
  }
}

/**
 * `location` leaves out a password in the page's address, which `fetch` would refuse.
 * @param {string} path
 */
function address(path) {
  return new URL(path, location.origin + location.pathname);
}

/**
 * @template T
 * @param {string} path
 * @param {RequestInit} options
 * @returns {Promise<T>}
 */
async function request(path, options) {
  let response;
  let body;
  try {
    response = await fetch(address(`api/v1/${path}`), options);
    body = JSON.parse(await response.text(), keepLargeIntegers);
  } catch (cause) {
    throw new NoAnswer("no answer from the gateway", { cause });
  }
  // The header has whole seconds, so a small offset is only noise.
  const offset = Date.parse(response.headers.get("date") ?? "") - Date.now();
  clockOffset = Math.abs(offset) > 5000 ? offset : 0;
  if (!response.ok) throw new Refusal(body.error, response.status);
  return body;
}

/**
 * A 64-bit counter is shown with its own digits, not those of the nearest double.
 * @this {{digits?: string}}
 * @param {string} key
 * @param {unknown} value
 * @param {{source?: string}} [context]
 */
function keepLargeIntegers(key, value, context) {
  if (key === "value" && typeof value === "number") this.digits = context?.source;
  const isExact = ["value", "low", "high", "last"].includes(key);
  const isLarge = isExact && Number.isInteger(value) && !Number.isSafeInteger(value);
  return isLarge && /^-?\d+$/.test(context?.source ?? "") ? BigInt(context?.source ?? 0) : value;
}
