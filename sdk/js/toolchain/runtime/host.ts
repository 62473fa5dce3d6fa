// The object through which the engine (plugins/engine) and this bundle reach each other.

export type Kind = "file" | "directory" | "link" | "other";
export type RawStat = [kind: Kind, size: number, links: number, accessed: number, modified: number, changed: number];
export type Ending = [kind: "text" | "json" | "content" | "invalid-arguments" | "failed", text: string];

/** The head or the body of a response, or why there is none. */
export interface Arrival {
  id: number;
  error?: string;
  status: number;
  url: string;
  headers: [string, string][];
  body: Uint8Array;
}

interface Host {
  // What the engine gives.
  runJobs(): void;
  closeAll(): void;
  print(isError: boolean, text: string): void;
  variables(): [string, string][];
  commandLine(): string[];
  exit(status: number): never;
  reach(): string;
  progress(done: number, total: number | undefined, message: string | undefined): void;
  log(level: string, message: string): void;
  random(): number;
  randomBytes(count: number): Uint8Array;
  digest(algorithm: string, data: Uint8Array, key: Uint8Array | undefined): Uint8Array;
  encode(text: string): Uint8Array;
  decode(bytes: Uint8Array): string;
  encodingName(label: string): string | undefined;
  decoder(name: string, isFatal: boolean, keepsMark: boolean): (bytes: Uint8Array, isLast: boolean) => string;
  parseUrl(input: string, base: string | undefined): Record<string, string> | undefined;
  editUrl(href: string, part: string, value: string): string;
  collator(locale: string, sensitivity: string): (one: string, other: string) => number;
  send(id: number, line: [string, string], headers: [string, string][], body: Uint8Array, follows: boolean): void;
  receive(id: number): boolean;
  abort(id: number): void;
  wait(milliseconds: number | undefined): Arrival | undefined;
  open(id: number, path: string, how: number, access: number): void;
  close(id: number): void;
  read(id: number, length: number, offset: number): Uint8Array;
  write(id: number, bytes: Uint8Array, offset: number): number;
  truncate(id: number, size: number): void;
  statOpen(id: number): RawStat;
  stat(path: string, follows: boolean): RawStat;
  list(path: string): [string, Kind][];
  readLink(path: string): string;
  makeDirectory(path: string): void;
  removeDirectory(path: string): void;
  removeFile(path: string): void;
  rename(from: string, to: string): void;
  link(target: string, path: string): void;
  setTimes(path: string, accessed: number, modified: number): void;
  mode(path: string): number;
  setMode(path: string, mode: number): void;

  // What build.js adds.
  program(takeExports: (exported: Record<string, unknown>) => void): Promise<void>;
  facts: {
    entry: string;
    /** The package.json files that the program may read, by where it believes them to be. */
    files: Record<string, string>;
    lines: Record<number, [file: string, line: number, text: string]>;
    /** The usual words for each status of HTTP, since WASI does not pass on a server's own. */
    statusTexts: Record<number, string | undefined>;
  };

  // What the SDK adds, for the runtime to read a tool's results with.
  sdk: Pick<typeof import("../../index.js"), "Image" | "InvalidArguments"> & { exactJson(value: unknown): string };

  // What the runtime adds.
  /** Files and the network can be used only in a call. */
  phase: "build" | "call" | "between calls";
  /** Gives the reason why the build has failed, if it has. */
  load(): string | undefined;
  describe(): string;
  call(name: string, input: string): Ending;
  onRejection(promise: Promise<unknown>, reason: unknown, isHandled: boolean): void;
}

export const host: Host = Reflect.get(globalThis, "toolcellHost");

/** Throws unless a call is running. */
export function requireCall(what: string): void {
  if (host.phase === "build") {
    throw new Error(`${what} cannot be used at the top of a file, which runs once, in the build; use it inside a tool`);
  }
  if (host.phase !== "call") throw new Error(`${what} cannot be used by a timer of a call that has ended`);
}

/** A tool's name as toolcell has it: `countWords` and `count-words` are `count_words`. */
export function snakeCase(name: string): string {
  return name
    .replace(/(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})/g, "_")
    .replace(/[^A-Za-z0-9]/g, "_")
    .toLowerCase();
}
