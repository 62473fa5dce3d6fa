// The types that `globals.js` is checked with.

/** What `engine.rs` provides. */
interface Host {
  callAll(calls: [tool: string, json: string][]): [kind: string, text: string, hint?: string][];
  toolNames(): string[];
  log(line: string): void;
  sleep(milliseconds: number): void;
  runJobs(): void;
}

/** A call that the script has made, and that the host has not been given yet. */
interface Waiting {
  tool: string;
  json: string;
  resolve(result: unknown): void;
  reject(error: Error): void;
  error: Error;
}

interface Timer {
  due: number;
  action(): void;
}

type Replacer = (key: string, value: unknown, context?: { source: string }) => unknown;

interface JSON {
  rawJSON(text: string): unknown;
}
