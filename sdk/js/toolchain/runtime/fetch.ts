// `fetch`, through the host's gate. A body is sent and received whole.
import { decompressSync } from "fflate";
import { FormDataEncoder } from "form-data-encoder";
import { Blob, File, FormData } from "formdata-node";
import { Headers } from "headers-polyfill";
import { ReadableStream, TransformStream, WritableStream } from "web-streams-polyfill";

import { type Arrival, host, requireCall } from "./host.ts";
import { arrival, newId } from "./loop.ts";
import { bytesOf, encode } from "./text.ts";

/** The host sets these itself. With no `accept-encoding`, a server seldom sends what would need unpacking. */
const HOSTS_HEADERS = ["accept-encoding", "connection", "content-length", "host", "keep-alive", "transfer-encoding"];

type Source = () => Promise<Uint8Array>;
type HeaderList = ConstructorParameters<typeof Headers>[0];

async function gather(chunks: AsyncIterable<Uint8Array>): Promise<Uint8Array> {
  return Buffer.concat(await Array.fromAsync(chunks, (chunk) => Buffer.from(chunk)));
}

/** How to read `body`, and the content type that it implies. */
function sourceOf(body: unknown): [Source?, string?] {
  if (body === undefined || body === null) return [];
  if (typeof body === "function") return [body as Source];
  if (ArrayBuffer.isView(body) || body instanceof ArrayBuffer) return [async () => bytesOf(body)];
  if (body instanceof URLSearchParams)
    return [async () => encode(body), "application/x-www-form-urlencoded;charset=UTF-8"];
  if (body instanceof Blob) return [async () => bytesOf(await body.arrayBuffer()), body.type];
  if (body instanceof FormData) {
    const encoder = new FormDataEncoder(body);
    return [() => gather(encoder.encode()), encoder.contentType];
  }
  if (Symbol.asyncIterator in Object(body)) return [() => gather(body as AsyncIterable<Uint8Array>)];
  return [async () => encode(body), "text/plain;charset=UTF-8"];
}

class Message {
  headers: Headers;
  bodyUsed = false;
  #source?: Source;
  #stream?: ReadableStream<Uint8Array>;

  constructor(body: unknown, headers: HeaderList) {
    const [source, type] = sourceOf(body);
    let read: Promise<Uint8Array> | undefined;
    this.#source = source && (() => (read ??= source()));
    this.headers = new Headers(headers);
    if (type && !this.headers.has("content-type")) this.headers.set("content-type", type);
  }
  static sourceOf(message: Message): Source | undefined {
    return message.#source;
  }
  get body(): ReadableStream<Uint8Array> | null {
    const pull = async (controller: { enqueue(bytes: Uint8Array): void; close(): void }) => {
      controller.enqueue(await this.bytes());
      controller.close();
    };
    return this.#source ? (this.#stream ??= new ReadableStream<Uint8Array>({ pull }, { highWaterMark: 0 })) : null;
  }
  async bytes(): Promise<Uint8Array> {
    if (this.bodyUsed) throw new TypeError("Body is unusable: Body has already been read");
    this.bodyUsed = !!this.#source;
    return (await this.#source?.()) ?? new Uint8Array();
  }
  async arrayBuffer(): Promise<ArrayBuffer> {
    return new Uint8Array(await this.bytes()).buffer;
  }
  async text(): Promise<string> {
    return new TextDecoder().decode(await this.bytes());
  }
  async json(): Promise<unknown> {
    return JSON.parse(await this.text());
  }
  async blob(): Promise<Blob> {
    return new Blob([await this.bytes()], { type: this.headers.get("content-type") ?? "" });
  }
}

interface RequestOptions {
  method?: string;
  headers?: HeaderList;
  body?: unknown;
  redirect?: string;
  signal?: AbortSignal | null;
}

class Request extends Message {
  url: string;
  method: string;
  redirect: string;
  signal?: AbortSignal | null;

  constructor(input: unknown, options: RequestOptions = {}) {
    const base = input instanceof Request ? input : undefined;
    super(options.body ?? (base && Message.sourceOf(base)), options.headers ?? base?.headers);
    this.url = base?.url ?? new URL(String(input)).href;
    this.method = (options.method ?? base?.method ?? "GET").toUpperCase();
    this.redirect = options.redirect ?? base?.redirect ?? "follow";
    this.signal = options.signal ?? base?.signal;
  }
  clone(): Request {
    return new Request(this);
  }
}

class Response extends Message {
  status: number;
  statusText: string;
  url = "";
  redirected = false;

  constructor(
    body?: unknown,
    { status = 200, statusText = "", headers }: { status?: number; statusText?: string; headers?: HeaderList } = {},
  ) {
    super(body, headers);
    this.status = status;
    this.statusText = statusText;
  }
  static json(value: unknown, options?: ConstructorParameters<typeof Response>[1]): Response {
    return new Response(new Blob([JSON.stringify(value)], { type: "application/json" }), options);
  }
  get ok(): boolean {
    return this.status >= 200 && this.status < 300;
  }
  clone(): Response {
    return Object.assign(new Response(Message.sourceOf(this), this), { url: this.url, redirected: this.redirected });
  }
}

async function next(id: number, signal?: AbortSignal | null): Promise<Arrival> {
  const arrived = await arrival(id, signal);
  if (arrived.error) throw new TypeError(`fetch failed: ${arrived.error}`);
  return arrived;
}

function unpack(body: Uint8Array, encoding: string | null): Uint8Array {
  if (!body.length || !encoding || /^identity$/i.test(encoding)) return body;
  if (/^(x-)?gzip$|^deflate$/i.test(encoding)) return decompressSync(body);
  throw new TypeError(`fetch failed: the response is in the encoding ${encoding}, which a plugin cannot unpack`);
}

async function fetch(input: unknown, options?: RequestOptions): Promise<Response> {
  const request = new Request(input, options);
  const { method, url, signal, redirect } = request;
  const body = await request.bytes();
  requireCall("fetch");
  signal?.throwIfAborted();
  const given = [...request.headers].filter(([name]) => !HOSTS_HEADERS.includes(name));
  const id = newId();
  host.send(id, [method, url], [["accept", "*/*"], ["user-agent", "node"], ...given], body, redirect === "follow");
  const head = await next(id, signal);
  const receive = async (): Promise<Uint8Array> => {
    signal?.throwIfAborted();
    if (!host.receive(id)) throw new TypeError("a response's body can be read only in the call that fetched it");
    return unpack((await next(id, signal)).body, response.headers.get("content-encoding"));
  };
  const response = new Response(receive, { ...head, statusText: host.facts.statusTexts[head.status] });
  if (redirect === "error" && response.headers.has("location") && head.status >= 300)
    throw new TypeError("fetch failed: unexpected redirect");
  const [asked, answered] = [url, head.url].map((it) => it.split("#")[0]);
  return Object.assign(response, { url: answered, redirected: answered !== asked });
}

export const fetchGlobals = {
  fetch,
  Request,
  Response,
  Headers,
  Blob,
  File,
  FormData,
  ReadableStream,
  TransformStream,
  WritableStream,
};
