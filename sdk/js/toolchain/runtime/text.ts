// TextEncoder, TextDecoder and Buffer.
import { Buffer } from "buffer";

import { host } from "./host.ts";

export const bytesOf = (data: ArrayBufferView | ArrayBufferLike): Uint8Array =>
  ArrayBuffer.isView(data) ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength) : new Uint8Array(data);

export const encode = (text: unknown): Uint8Array => host.encode(String(text).toWellFormed());

class TextEncoder {
  encoding = "utf-8";
  encode(text: unknown = ""): Uint8Array {
    return encode(text);
  }
}

class TextDecoder {
  encoding: string;
  #decode?: (bytes: Uint8Array, isLast: boolean) => string;

  constructor(
    label = "utf-8",
    readonly options: { fatal?: boolean; ignoreBOM?: boolean } = {},
  ) {
    const name = host.encodingName(label);
    if (!name) throw new RangeError(`The "${label}" encoding is not supported`);
    this.encoding = name.toLowerCase();
  }
  decode(data: ArrayBufferView | ArrayBufferLike = new Uint8Array(), { stream = false } = {}): string {
    const decode = this.#decode ?? host.decoder(this.encoding, !!this.options.fatal, !!this.options.ignoreBOM);
    this.#decode = stream ? decode : undefined;
    return decode(bytesOf(data), !stream);
  }
}

// The package lacks base64url, and its own UTF-8 is slow in an interpreter.
const isUtf8 = (encoding: unknown): boolean => encoding === undefined || /^utf-?8$/i.test(String(encoding));
const { from, isEncoding } = Buffer;
const { toString } = Buffer.prototype;
Object.assign(Buffer, {
  from(value: unknown, encoding?: unknown, length?: number): unknown {
    if (typeof value === "string" && isUtf8(encoding)) return Object.setPrototypeOf(encode(value), Buffer.prototype);
    return Reflect.apply(from, Buffer, [value, encoding === "base64url" ? "base64" : encoding, length]);
  },
  isEncoding: (encoding: string) => encoding === "base64url" || isEncoding(encoding),
});
Buffer.prototype.toString = function (this: Buffer, encoding?: BufferEncoding, start = 0, end?: number): string {
  if (isUtf8(encoding)) return host.decode(bytesOf(this).subarray(Math.max(start, 0), end && Math.max(end, 0)));
  if (encoding !== "base64url") return toString.call(this, encoding, start, end);
  return toString.call(this, "base64", start, end).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
};

export const textGlobals = { TextEncoder, TextDecoder, Buffer };
