// Gives a program the globals that it has in Node.js.
import { process } from "./process.ts";

import structuredClone from "@ungap/structured-clone";

import { webcrypto } from "../node/crypto.ts";
import { format } from "../node/util.ts";
import { abortGlobals } from "./abort.ts";
import { fetchGlobals } from "./fetch.ts";
import { host } from "./host.ts";
import { timerGlobals } from "./loop.ts";
import { textGlobals } from "./text.ts";
import { urlGlobals } from "./url.ts";

/** An error's stack, with the author's own files and their lines in place of the bundle's. */
export function traceback(error: unknown): string {
  if (!(error instanceof Error)) return format(error);
  const frames = [...(error.stack ?? "").matchAll(/at (.*?) ?\(?bundle\.js:(\d+)/g)].flatMap(([, name, number]) => {
    const [file, line, text] = host.facts.lines[Number(number) - 1] ?? [];
    return file ? [`    at ${name} (${file}:${line})`, `      ${text}`] : [];
  });
  const cause = error.cause === undefined ? [] : [`caused by ${format(error.cause)}`];
  return [String(error), ...frames, ...cause].join("\n");
}

const printer =
  (output: typeof process.stdout) =>
  (...values: unknown[]) =>
    void output.write(`${format(...values.map((value) => (value instanceof Error ? traceback(value) : value)))}\n`);
const [log, error] = [printer(process.stdout), printer(process.stderr)];

Object.assign(globalThis, timerGlobals, textGlobals, urlGlobals, abortGlobals, fetchGlobals, {
  console: { log, info: log, debug: log, dir: log, error, warn: error, trace: error },
  crypto: webcrypto,
  structuredClone,
  // The engine's own clock starts anew with each call, which a server would see as time going back.
  performance: { timeOrigin: 0, now: Date.now },
});
// The engine's own generator would start from the same saved state in each call.
Math.random = host.random;
