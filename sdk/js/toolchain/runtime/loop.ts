// The event loop. A call runs it until its work has ended, and nothing runs between calls.
import { type Arrival, host } from "./host.ts";

/** A call that has its result still waits for timers that are due this soon, such as one that saves a file. */
const GRACE_MILLISECONDS = 1000;

const timers = new Map<number, Timer>();
const awaited = new Map<number, (arrival: Arrival) => void>();
const rejections = new Map<Promise<unknown>, unknown>();
let lastId = 0;

export const newId = (): number => ++lastId;

class Timer {
  id = newId();
  due = 0;
  isNeeded = true;
  /** Whether the call that set it has ended. */
  isLeftOver = host.phase === "between calls";
  delay: number;

  constructor(
    readonly run: () => void,
    delay: unknown,
    readonly repeats: boolean,
  ) {
    this.delay = Math.max(Number(delay) || 0, 0);
    this.refresh();
  }
  refresh(): this {
    this.due = Date.now() + this.delay;
    timers.set(this.id, this);
    return this;
  }
  fire(): void {
    if (this.repeats) this.refresh();
    else timers.delete(this.id);
    this.run();
  }
  ref = (): this => Object.assign(this, { isNeeded: true });
  unref = (): this => Object.assign(this, { isNeeded: false });
  hasRef = (): boolean => this.isNeeded;
  [Symbol.toPrimitive] = (): number => this.id;
}

type Callback = (...values: unknown[]) => void;
const setter =
  (repeats: boolean) =>
  (run: Callback, delay?: number, ...values: unknown[]) =>
    new Timer(() => run(...values), delay, repeats);
const clear = (timer?: Timer | number): void => void timers.delete(Number(timer));

export const timerGlobals = {
  setTimeout: setter(false),
  setInterval: setter(true),
  setImmediate: (run: Callback, ...values: unknown[]) => setter(false)(run, 0, ...values),
  clearTimeout: clear,
  clearInterval: clear,
  clearImmediate: clear,
};

/** Waits for what the engine has started under this `id`. */
export function arrival(id: number, signal?: AbortSignal | null): Promise<Arrival> {
  return new Promise((resolve, reject) => {
    awaited.set(id, resolve);
    signal?.addEventListener("abort", () => {
      host.abort(id);
      awaited.delete(id);
      reject(signal.reason);
    });
  });
}

host.onRejection = (promise, reason, isHandled) =>
  void (isHandled ? rejections.delete(promise) : rejections.set(promise, reason));

function runJobs(onStray: (error: unknown) => void): void {
  host.runJobs();
  const reasons = [...rejections.values()];
  rejections.clear();
  reasons.forEach((reason) => onStray(reason));
}

function earliest(counts: (timer: Timer) => boolean): Timer | undefined {
  let first: Timer | undefined;
  for (const timer of timers.values()) if (counts(timer) && timer.due < (first?.due ?? Infinity)) first = timer;
  return first;
}

function fire(timer: Timer, onStray: (error: unknown) => void): void {
  const phase = host.phase;
  if (timer.isLeftOver) host.phase = "between calls";
  try {
    timer.fire();
  } catch (error) {
    onStray(error);
  } finally {
    host.phase = phase;
  }
}

/** Runs the timers of earlier calls that are due by now, such as a cache's expiry. They get no files and no network. */
export function catchUp(onStray: (error: unknown) => void): void {
  host.phase = "between calls";
  const now = Date.now();
  for (const timer of [...timers.values()].filter(({ due }) => due <= now).sort((one, other) => one.due - other.due)) {
    if (timers.has(timer.id)) fire(timer, onStray);
    runJobs(onStray);
  }
}

/** Runs `work` to its end. `onStray` gets each error that nothing has caught, and may throw to end the work. */
export function finish<T>(work: () => Promise<T>, onStray: (error: unknown) => void): T {
  let ended: { value: T; at: number } | { error: unknown } | undefined;
  work().then(
    (value) => (ended = { value, at: Date.now() }),
    (error) => (ended = { error }),
  );
  try {
    for (;;) {
      runJobs(onStray);
      if (ended && "error" in ended) throw ended.error;
      const limit = (ended?.at ?? Infinity) + GRACE_MILLISECONDS;
      const isAwaited = (timer: Timer) => !timer.isLeftOver && timer.isNeeded && !timer.repeats && timer.due <= limit;
      if (ended && !awaited.size && !earliest(isAwaited)) return ended.value;
      // With nothing of its own to wait for, a call may be waiting for an earlier one's timer, as a rate limiter does.
      const timer = earliest(({ isLeftOver }) => !isLeftOver) ?? (awaited.size ? undefined : earliest(() => true));
      if (!timer && !awaited.size) throw new Error("it waits for a promise that nothing will settle");
      const arrived = host.wait(timer && timer.due - Date.now());
      if (arrived) {
        awaited.get(arrived.id)?.(arrived);
        awaited.delete(arrived.id);
      } else if (timer) fire(timer, onStray);
    }
  } finally {
    host.closeAll();
    awaited.clear();
    timers.forEach((timer) => (timer.isLeftOver = true));
  }
}
