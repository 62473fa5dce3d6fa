// The SDK. It runs both in a plugin and, for tests, in plain Node.js. index.d.ts says what each part is for.
import { z } from "zod";

/** @import * as Sdk from "./index.js" */

/** @type {typeof Sdk.testHost} */
export const testHost = {
  state: undefined,
  logs: [],
  reports: [],
  reset: () => void Object.assign(testHost, { state: undefined, logs: [], reports: [] }),
};

const standIn = {
  getState: () => testHost.state,
  setState: (/** @type {string} */ json) => void (testHost.state = json),
  log: (/** @type {Sdk.Level} */ level, /** @type {string} */ message) => testHost.logs.push({ level, message }),
  progress: (/** @type {number} */ done, /** @type {number=} */ total, /** @type {string=} */ message) =>
    testHost.reports.push({ done, total, message }),
  reach: () => JSON.stringify({ root: process.cwd(), read: [], write: [], granted_write: [], http: [], env: [] }),
};

/** @type {typeof standIn} */
const host = Reflect.get(globalThis, "toolcellHost") ?? standIn;

export class InvalidArguments extends Error {
  name = "InvalidArguments";
}

export class Image {
  /**
   * @param {Uint8Array} data
   * @param {string} mimeType
   */
  constructor(data, mimeType) {
    this.data = data;
    this.mimeType = mimeType;
  }
}

/** @param {Sdk.Definition<z.ZodObject, unknown>} definition */
export function tool(definition) {
  const { input = z.object({}), output, run } = definition;
  const call = async (given = {}) => {
    const parsed = await input.safeParseAsync(given);
    if (!parsed.success) throw new InvalidArguments(z.prettifyError(parsed.error));
    const result = await run(parsed.data);
    const checked = await output?.safeParseAsync(result);
    if (checked?.error) throw new Error(`the result does not match its schema: ${z.prettifyError(checked.error)}`);
    return checked ? checked.data : result;
  };
  return Object.assign(call, { definition: { ...definition, input } });
}

// The build turns this mark into a need, and takes it out of the schema.
export const readPath = () => z.string().meta({ "x-toolcell-need": "read" });
export const writePath = () => z.string().meta({ "x-toolcell-need": "write" });
export const fetchUrl = () => z.string().meta({ "x-toolcell-need": "http" });

/**
 * JSON that holds all of `value`. `JSON.stringify` alone would turn some values into `null` or `{}`.
 * @param {unknown} value
 */
function exactJson(value) {
  const json = JSON.stringify(value, (_, part) => {
    const isLost = typeof part === "number" ? !Number.isFinite(part) : part instanceof Map || part instanceof Set;
    if (isLost || part instanceof Image || part instanceof Promise) {
      throw new TypeError(`JSON cannot hold ${typeof part === "number" ? part : `this ${part.constructor.name}`}`);
    }
    return part;
  });
  return json ?? "null";
}

Object.assign(host, { sdk: { Image, InvalidArguments, exactJson } });

/** @type {typeof Sdk.state} */
export const state = {
  get(initial) {
    const stored = host.getState();
    return stored === undefined ? initial : JSON.parse(stored);
  },
  set: (value) => host.setState(exactJson(value)),
};

/** @type {typeof Sdk.progress} */
export const progress = (done, total, message) => void host.progress(done, total, message?.toWellFormed());

const logger = (/** @type {Sdk.Level} */ level) => (/** @type {string} */ message) =>
  void host.log(level, String(message).toWellFormed());
export const log = { debug: logger("debug"), info: logger("info"), warn: logger("warn"), error: logger("error") };

export const reach = () => JSON.parse(host.reach());
