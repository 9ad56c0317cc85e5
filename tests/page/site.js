// A real gateway, real nodes and Chromium, for the tests and the benchmark.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

/** Only a failing test waits this long. */
export const PATIENCE_MS = 90_000;

const FYBER = process.env.FYBER ?? "fyber";

/**
 * Runs `fyber` in `folder` to its end.
 * @param {string} folder
 * @param {string[]} args
 * @param {string} [input]
 */
export function fyber(folder, args, input = "") {
  const dir = ["--dir", join(folder, "gateway")];
  return execFileSync(FYBER, [...dir, ...args], { cwd: folder, input, stdio: "pipe" }).toString();
}

/**
 * Serves the gateway in `folder` on free loopback ports.
 * @param {string} folder
 */
export async function serve(folder) {
  const addresses = ["--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"];
  const child = spawn(FYBER, ["serve", "--dir", join(folder, "gateway"), ...addresses]);
  const exited = once(child, "exit");
  process.on("exit", () => child.kill());
  let log = "";
  /** @type {string} */
  const udp = await new Promise((resolve, reject) => {
    child.stderr.on("data", (text) => {
      log += text;
      const address = /listening on (\S+)\n/.exec(log)?.[1];
      if (address) resolve(address);
    });
    exited.then(() => reject(new Error(log)), reject);
  });
  const stop = () => {
    child.kill();
    return exited;
  };
  return { udp, url: /http:\S+/.exec(log)?.[0] ?? "", pid: child.pid, stop };
}

export function launchBrowser() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const found = folders.map((folder) => join(folder, "chromium")).find(existsSync);
  const executablePath = process.env.CHROMIUM ?? found;
  if (!executablePath) throw new Error("install chromium, or set CHROMIUM to its path");
  // No name but loopback's resolves, so the browser cannot call home.
  const offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost";
  return chromium.launch({ executablePath, args: [offline, "--disable-gpu", "--disable-quic"] });
}
