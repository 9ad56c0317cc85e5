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
 * @property {number} readings
 * @property {number} pending_commands
 * @property {number} store_bytes
 *
 * @typedef {object} Device
 * @property {string} name
 * @property {string} class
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
 *
 * @typedef {{time: string, kind: string, detail: string}} LinkEvent
 * @typedef {Device & {history: LinkEvent[]}} DeviceDetails
 * @typedef {{devices: Device[], total: number, cursor: ?string, more: boolean}} DevicePage
 *
 * @typedef {object} Reading
 * @property {string} name
 * @property {number | boolean | string} value
 * @property {?string} unit
 * @property {?string} time
 * @property {string} received
 *
 * @typedef {{time: string, mean: number, min: number, max: number, count: number}} Point
 * @typedef {{name: string, unit: ?string, latest: Reading, points: Point[]}} Series
 * @typedef {{series: Series[], complete: boolean}} SeriesList
 *
 * @typedef {object} Command
 * @property {number} id
 * @property {string} command
 * @property {string} state
 * @property {string} created
 * @property {?string} result
 */

/** The gateway answered, and said no. */
export class Refusal extends Error {}

/** Longer than the gateway takes to give up on a request. */
const PATIENCE_MS = 20_000;

let clockOffset = 0;

/** The time by the gateway's clock, which stamped everything on the page. */
export function now() {
  return Date.now() + clockOffset;
}

/**
 * @template T
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {Record<string, string>} [parameters]
 * @returns {Promise<T>}
 */
export function get(path, signal, parameters = {}) {
  const limited = AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]);
  return request(`${path}?${new URLSearchParams(parameters)}`, { signal: limited });
}

/**
 * The browser asks the user for the token, so this has no time limit.
 * @param {string} device
 * @param {string} command
 * @param {number} seconds
 * @returns {Promise<Command>}
 */
export function sendCommand(device, command, seconds) {
  const body = JSON.stringify({ device, command, expires_seconds: seconds });
  const headers = { "content-type": "application/json" };
  return request("commands", { method: "POST", headers, body });
}

/**
 * @param {number} id
 * @returns {Promise<Command>}
 */
export function cancelCommand(id) {
  return request(`commands/${id}`, { method: "DELETE" });
}

/**
 * @template T
 * @param {string} path
 * @param {RequestInit} options
 * @returns {Promise<T>}
 */
async function request(path, options) {
  // `location` leaves out a password in the page's address, which `fetch` would refuse.
  const url = new URL(`api/v1/${path}`, location.origin + location.pathname);
  const response = await fetch(url, options);
  // The header has whole seconds, so a small offset is only noise.
  const offset = Date.parse(response.headers.get("date") ?? "") - Date.now();
  clockOffset = Math.abs(offset) > 5000 ? offset : 0;
  const body = JSON.parse(await response.text(), keepLargeIntegers);
  if (!response.ok) throw new Refusal(body.error);
  return body;
}

/**
 * A 64-bit counter is shown with its own digits, not those of the nearest double.
 * @param {string} key
 * @param {unknown} value
 * @param {{source?: string}} [context]
 */
function keepLargeIntegers(key, value, context) {
  const isLarge = key === "value" && Number.isInteger(value) && !Number.isSafeInteger(value);
  return isLarge ? (context?.source ?? value) : value;
}
