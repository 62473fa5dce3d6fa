// `process`. Its variables, arguments and directory are those of the running call.
import { EventEmitter } from "events";

import { host, requireCall } from "./host.ts";
import { noteTimeZone } from "./locale.ts";

type Variables = Record<string, string | undefined>;

/** What stands for a credential while a server lists its tools, as it does for a secret's `placeholder-env`. */
const PLACEHOLDER = "toolcell-placeholder";

export const environment = {
  /** The names that the top level has asked for in the build, where none is set. `*` is all of them. */
  askedInBuild: new Set<string>(),
  /** Whether each name that looks like a credential's has a value. Many servers will not start without. */
  inventsCredentials: false,
  /** What the program has set for itself. */
  assigned: {} as Variables,
};

function variables(name: string): Variables {
  if (host.phase === "build") environment.askedInBuild.add(name);
  const isInvented = environment.inventsCredentials && /(KEY|TOKEN|SECRET|PASSWORD|_ID)$/.test(name);
  const given = host.phase === "build" ? [] : host.variables();
  return { ...(isInvented && { [name]: PLACEHOLDER }), ...Object.fromEntries(given), ...environment.assigned };
}

const valueOf = (name: string | symbol): string | undefined =>
  typeof name === "string" ? variables(name)[name] : undefined;
const assign = (name: string | symbol, value?: string): boolean => Reflect.set(environment.assigned, name, value);

const env = new Proxy<Variables>(
  {},
  {
    get: (_, name) => valueOf(name),
    has: (_, name) => valueOf(name) !== undefined,
    set(_, name, value) {
      if (name === "TZ") noteTimeZone(String(value));
      return assign(name, String(value));
    },
    deleteProperty: (_, name) => assign(name),
    ownKeys: () => Object.entries(variables("*")).flatMap(([name, value]) => (value === undefined ? [] : [name])),
    getOwnPropertyDescriptor(_, name) {
      const value = valueOf(name);
      return value === undefined ? undefined : { value, enumerable: true, configurable: true, writable: true };
    },
  },
);

class Output extends EventEmitter {
  isTTY = false;
  writable = true;

  constructor(
    readonly fd: number,
    public sink = (text: string) => host.print(fd === 2, text.toWellFormed()),
  ) {
    super();
  }
  write(chunk: string | Uint8Array, ...rest: unknown[]): boolean {
    this.sink(typeof chunk === "string" ? chunk : host.decode(chunk));
    const done = rest.at(-1);
    if (typeof done === "function") queueMicrotask(() => done());
    return true;
  }
}

class Input extends EventEmitter {
  isTTY = false;
  encoding?: string;
  setEncoding = (encoding: string): this => Object.assign(this, { encoding });
  pause = (): this => this;
  resume = (): this => this;
}

let argv: string[] | undefined;

export const process = Object.assign(new EventEmitter(), {
  env,
  stdin: new Input(),
  stdout: new Output(1),
  stderr: new Output(2),
  // Programs refuse to start on a version that they do not know, so this is the one whose modules are stood in for.
  version: "v22.0.0",
  versions: { node: "22.0.0" },
  platform: "linux",
  arch: "wasm32",
  pid: 1,
  execArgv: [],
  nextTick: (run: (...values: unknown[]) => void, ...values: unknown[]) => queueMicrotask(() => run(...values)),
  emitWarning: (warning: unknown) => console.error(`Warning: ${warning}`),
  exit: (status = 0): never => host.exit(status),
  cwd(): string {
    if (host.phase === "build") requireCall("The working directory");
    return JSON.parse(host.reach()).root || "/";
  },
});
Object.defineProperty(process, "argv", {
  get: () =>
    host.phase === "build"
      ? ["node", host.facts.entry]
      : (argv ??= ["node", host.facts.entry, ...host.commandLine().slice(1)]),
  set(words) {
    argv = words;
  },
});

// The packages that are loaded after this module look for these as they load. The engine has no threads, and so no atomics.
host.phase = "build";
Object.assign(globalThis, { process, global: globalThis, self: globalThis, Atomics: {} });
