import type { z } from "zod";

/** A value that the host adds to requests. The plugin never sees it. */
export interface Secret {
  name: string;
  /** The one origin that gets it, such as `https://api.example.com`. */
  sendTo?: string;
  header?: string;
  query?: string;
  /** The text around the value, as in `Bearer {}`. */
  format?: string;
}

type OneOrMore<T> = T | readonly T[];

/** What a tool may reach, as far as the operator grants it. `"*"` is whatever is granted. */
export interface Reaches {
  read?: OneOrMore<string>;
  write?: OneOrMore<string>;
  http?: OneOrMore<string>;
  env?: OneOrMore<string>;
  secret?: OneOrMore<Secret | "*">;
  state?: "read" | "write";
}

export interface Needs extends Reaches {
  /** What the tool can do without. A call is otherwise denied before it runs, if nothing of a need is granted. */
  optional?: Reaches;
  /** Lists of paths, some of which may be refused. */
  each?: Pick<Reaches, "read">;
}

export interface Definition<Input extends z.ZodObject, Result> {
  /** By default, the name under which the tool is exported, in snake_case. */
  name?: string;
  description: string;
  input?: Input;
  /** Tells callers what a result looks like, and checks each one. */
  output?: z.ZodType<unknown, NoInfer<Result>>;
  needs?: Needs;
  /** How many characters a result can have, if that is more than 50,000. */
  largestResult?: number;
  run: (input: z.output<Input>) => Result | Promise<Result>;
}

/** A tool. Calling it checks the input and runs it, which is all that a test needs. */
export interface Tool<Input extends z.ZodObject = z.ZodObject, Result = unknown> {
  (...input: {} extends z.input<Input> ? [z.input<Input>?] : [z.input<Input>]): Promise<Result>;
  readonly definition: Definition<Input, Result>;
}

/** Defines a tool. Each one that the built file exports is in the plugin. */
export function tool<Result, Input extends z.ZodObject = z.ZodObject<{}>>(
  definition: Definition<Input, Result>,
): Tool<Input, Result>;

/** An argument that names a file or directory which the call may read. It arrives real and absolute. */
export function readPath(): z.ZodString;
/** An argument that names a file or directory which the call may read and write. */
export function writePath(): z.ZodString;
/** An argument that is a URL which the call may GET or HEAD, as it may the redirects from it. */
export function fetchUrl(): z.ZodString;

/** Fails the call as `invalid-arguments`. Any other exception fails it as `failed`. */
export class InvalidArguments extends Error {}

/** A result that is a picture. To mix pictures and text, return a list of both. */
export class Image {
  constructor(data: Uint8Array, mimeType: string);
  readonly data: Uint8Array;
  readonly mimeType: string;
}

/** One JSON value that lasts from call to call, for a tool that needs `state`. It is stored only if the call succeeds. */
export const state: {
  get<Value>(initial: Value): Value;
  set(value: unknown): void;
};

export function progress(done: number, total?: number, message?: string): void;

export type Level = "debug" | "info" | "warn" | "error";
/** Writes a line to the caller's log. */
export const log: Record<Level, (message: string) => void>;

export interface Reach {
  root: string;
  read: string[];
  write: string[];
  granted_write: string[];
  http: string[];
  env: string[];
}
/** What this call may reach. */
export function reach(): Reach;

/** What stands in for the host outside toolcell. It enforces no needs, and files and `fetch` are the real ones. */
export const testHost: {
  /** The stored state, as JSON. */
  state: string | undefined;
  logs: { level: Level; message: string }[];
  reports: { done: number; total?: number; message?: string }[];
  /** Starts afresh. */
  reset(): void;
};
