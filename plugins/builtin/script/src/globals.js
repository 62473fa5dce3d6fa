/**
 * Gives a script `tools`, `console` and timers, runs it until nothing is left to do, and returns its result as JSON.
 * @param {Host} host
 * @param {() => Promise<unknown>} script
 */
export function run(host, script) {
  // The host takes a bounded amount at once, and a script that fails should not go on to make all its other calls.
  const BATCH_CALLS = 32;
  const BATCH_CHARACTERS = 1 << 20;
  /** @type {Waiting[]} */
  const waiting = [];
  /** @type {Map<number, Timer>} */
  const timers = new Map();
  const unhandled = new Map();
  let lastTimer = 0;

  // Without this, a forgotten `await` would write "[object Promise]" into a file.
  const refusePromise = () => {
    throw new TypeError("a Promise is not a value; await it, or use Promise.all");
  };
  Object.assign(Promise.prototype, { [Symbol.toPrimitive]: refusePromise, [Symbol.iterator]: refusePromise });

  /** @type {Replacer} JSON would turn these into `{}`, or refuse them. */
  const plain = (_, value) => {
    // Cutting a string can leave half of a character.
    if (typeof value === "string") return value.toWellFormed();
    if (typeof value === "bigint") return -(2n ** 63n) <= value && value < 2n ** 64n ? JSON.rawJSON(`${value}`) : `${value}`;
    if (typeof value !== "object") return value;
    if (value instanceof Map) return value.keys().some((key) => typeof key === "object") ? [...value] : Object.fromEntries(value);
    if (value instanceof Set || value instanceof Iterator) return [...value];
    if (value instanceof Error) return { ...value, message: value.message };
    return value instanceof Promise ? refusePromise() : value;
  };
  /** @type {Replacer} A tool would take these for an argument that was left out. */
  const plainArgument = (key, value) => {
    if (value instanceof RegExp) throw new TypeError(`\`${key}\` is a RegExp; give the pattern as a string`);
    if (typeof value === "number" && !Number.isFinite(value)) throw new TypeError(`\`${key}\` is ${value}`);
    return plain(key, value);
  };
  const toJson = (/** @type {unknown} */ value, replacer = plain) => JSON.stringify(value, replacer) ?? "null";

  /** @type {Replacer} An integer that a Number would round, such as a database's id, becomes a BigInt. */
  const exact = (_, value, { source } = { source: "" }) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;
  const fromJson = (/** @type {string} */ json) => JSON.parse(json, /\d{16}/.test(json) ? exact : undefined);

  // The error is made now, so that it has the line of the script that made the call.
  const call = (/** @type {string} */ tool, input = {}) =>
    new Promise((resolve, reject) => waiting.push({ tool, json: toJson(input, plainArgument), resolve, reject, error: new Error() }));

  const makeCalls = () => {
    let characters = 0;
    const end = waiting.findIndex(({ json }, at) => (characters += json.length) > BATCH_CHARACTERS || at === BATCH_CALLS);
    const batch = waiting.splice(0, end < 0 ? BATCH_CALLS : Math.max(end, 1));
    host.callAll(batch.map(({ tool, json }) => [tool, json])).forEach(([kind, text, hint], at) => {
      const { tool, resolve, reject, error } = batch[at];
      if (kind === "text") resolve(text);
      else if (kind === "json") resolve(fromJson(text));
      else reject(Object.assign(error, { message: text, tool, kind, hint }));
    });
  };

  const fireTimer = () => {
    const [id, { due, action }] = [...timers].reduce((first, other) => (other[1].due < first[1].due ? other : first));
    timers.delete(id);
    // A timer that is left over, such as the loser of a race, does not keep a script that has returned waiting.
    if (!ended) host.sleep(Math.ceil(due - performance.now()));
    action();
  };

  const show = (/** @type {unknown} */ value) => {
    try {
      return typeof value === "object" && !(value instanceof Error) ? toJson(value) : String(value);
    } catch {
      return Object.prototype.toString.call(value);
    }
  };
  const log = (/** @type {unknown[]} */ ...values) => host.log(values.map(show).join(" ").toWellFormed());

  Object.assign(globalThis, {
    tools: new Proxy(
      {},
      {
        // JavaScript itself looks for `then` and `toJSON` on any object.
        get: (_, name) => (typeof name !== "string" || name === "then" || name === "toJSON" ? undefined : call.bind(null, name)),
        has: (_, name) => host.toolNames().includes(String(name)),
        ownKeys: () => host.toolNames(),
        getOwnPropertyDescriptor: () => ({ enumerable: true, configurable: true }),
      },
    ),
    console: { log, info: log, warn: log, error: log, debug: log, dir: log, table: log },
    /** @param {Function} action @param {unknown[]} values */
    setTimeout(action, delay = 0, ...values) {
      timers.set(++lastTimer, { due: performance.now() + Number(delay), action: () => action(...values) });
      return lastTimer;
    },
    clearTimeout: (/** @type {number} */ id) => timers.delete(id),
    /** @type {(promise: object, reason: unknown, isHandled: boolean) => unknown} */
    onRejection: (promise, reason, isHandled) => (isHandled ? unhandled.delete(promise) : unhandled.set(promise, reason)),
  });

  let ended = /** @type {{ value: unknown } | { error: unknown } | undefined} */ (undefined);
  script().then(
    (value) => (ended = { value }),
    (error) => (ended = { error }),
  );
  // Work that nothing awaits is finished too.
  for (host.runJobs(); !(ended && "error" in ended); host.runJobs()) {
    if (waiting.length > 0) makeCalls();
    else if (timers.size > 0) fireTimer();
    else break;
  }
  if (ended && "error" in ended) throw ended.error;
  // A failure that nothing has caught fails the script, or half of a job would be committed.
  for (const reason of unhandled.values()) throw reason;
  if (!ended) throw new Error("the script waits for a promise that nothing will settle");
  return toJson(ended.value);
}
