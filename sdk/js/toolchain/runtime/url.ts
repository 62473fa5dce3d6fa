// URL and URLSearchParams. The engine does the parsing.
import { host } from "./host.ts";
import { encode } from "./text.ts";

type Pair = [string, string];
const text = (value: unknown): string => String(value).toWellFormed();

const escape = (part: string): string =>
  encodeURIComponent(part)
    .replace(/[!'()~]/g, (mark) => `%${encode(mark)[0].toString(16).toUpperCase()}`)
    .replaceAll("%20", "+");
const unescape = (part: string): string =>
  part
    .replaceAll("+", " ")
    .replace(/(%[0-9a-f]{2})+/gi, (run) => Buffer.from(run.replaceAll("%", ""), "hex").toString());
const parse = (query: string): Pair[] =>
  query
    .replace(/^\?/, "")
    .split("&")
    .filter(Boolean)
    .map((pair) => {
      const [name, ...value] = pair.split("=");
      return [unescape(name), unescape(value.join("="))];
    });

/** The URL whose query each list is. */
const owners = new WeakMap<URLSearchParams, URL>();

class URLSearchParams {
  #own: Pair[];

  constructor(initial: string | Iterable<Pair> | Record<string, string> = "") {
    if (typeof initial === "string") this.#own = parse(text(initial));
    else
      this.#own = (Symbol.iterator in initial ? [...initial] : Object.entries(initial)).map(([name, value]) => [
        text(name),
        text(value),
      ]);
  }
  get #pairs(): Pair[] {
    const url = owners.get(this);
    return url ? parse(url.search) : this.#own;
  }
  set #pairs(pairs: Pair[]) {
    this.#own = pairs;
    const url = owners.get(this);
    if (url) url.search = new URLSearchParams(pairs).toString();
  }
  get size(): number {
    return this.#pairs.length;
  }
  append(name: string, value: unknown): void {
    this.#pairs = [...this.#pairs, [text(name), text(value)]];
  }
  delete(name: string, value?: unknown): void {
    this.#pairs = this.#pairs.filter(
      (pair) => pair[0] !== text(name) || (value !== undefined && pair[1] !== text(value)),
    );
  }
  set(name: string, value: unknown): void {
    const first = this.#pairs.findIndex((pair) => pair[0] === text(name));
    const others = this.#pairs.filter((pair) => pair[0] !== text(name));
    this.#pairs = others.toSpliced(first < 0 ? Infinity : first, 0, [text(name), text(value)]);
  }
  sort(): void {
    this.#pairs = this.#pairs.toSorted(([one], [other]) => Number(one > other) - Number(one < other));
  }
  getAll(name: string): string[] {
    return this.#pairs.filter((pair) => pair[0] === text(name)).map((pair) => pair[1]);
  }
  get(name: string): string | null {
    return this.getAll(name)[0] ?? null;
  }
  has(name: string, value?: unknown): boolean {
    return this.getAll(name).some((found) => value === undefined || found === text(value));
  }
  forEach(each: (value: string, name: string, all: this) => void, self?: unknown): void {
    this.#pairs.forEach(([name, value]) => each.call(self, value, name, this));
  }
  keys(): Iterator<string> {
    return this.#pairs.map((pair) => pair[0]).values();
  }
  values(): Iterator<string> {
    return this.#pairs.map((pair) => pair[1]).values();
  }
  entries(): Iterator<Pair> {
    return this.#pairs.map((pair): Pair => [...pair]).values();
  }
  [Symbol.iterator](): Iterator<Pair> {
    return this.entries();
  }
  get [Symbol.toStringTag](): string {
    return "URLSearchParams";
  }
  toString(): string {
    return this.#pairs.map((pair) => pair.map(escape).join("=")).join("&");
  }
}

function parts(input: unknown, base?: unknown): Record<string, string> {
  const found = host.parseUrl(text(input), base === undefined ? undefined : text(base));
  if (!found) throw Object.assign(new TypeError("Invalid URL"), { code: "ERR_INVALID_URL", input });
  return found;
}

class URL {
  declare href: string;
  declare search: string;
  #parts: Record<string, string>;
  #searchParams = new URLSearchParams();

  constructor(input: unknown, base?: unknown) {
    this.#parts = parts(input, base);
    owners.set(this.#searchParams, this);
  }
  static {
    for (const part of [
      "href",
      "origin",
      "protocol",
      "username",
      "password",
      "host",
      "hostname",
      "port",
      "pathname",
      "search",
      "hash",
    ]) {
      Object.defineProperty(URL.prototype, part, {
        get(this: URL) {
          return this.#parts[part];
        },
        set(this: URL, value: unknown) {
          if (part !== "origin") this.#parts = parts(host.editUrl(this.href, part, text(value)));
        },
      });
    }
  }
  static parse(input: unknown, base?: unknown): URL | null {
    return URL.canParse(input, base) ? new URL(input, base) : null;
  }
  static canParse(input: unknown, base?: unknown): boolean {
    return !!host.parseUrl(text(input), base === undefined ? undefined : text(base));
  }
  get searchParams(): URLSearchParams {
    return this.#searchParams;
  }
  toString(): string {
    return this.href;
  }
  toJSON(): string {
    return this.href;
  }
}

export const urlGlobals = { URL, URLSearchParams };
