// Hashes, HMACs and random values. Nothing else of `node:crypto` is here.
import { host } from "../runtime/host.ts";

type Data = string | NodeJS.ArrayBufferView | ArrayBuffer;

function bytes(data: Data, encoding?: BufferEncoding): Buffer {
  if (typeof data === "string") return Buffer.from(data, encoding);
  return ArrayBuffer.isView(data) ? Buffer.from(data.buffer, data.byteOffset, data.byteLength) : Buffer.from(data);
}

const digest = (algorithm: string, data: Buffer, key?: Buffer): Buffer =>
  Buffer.from(host.digest(algorithm.toLowerCase().replace("-", ""), data, key));

class Hash {
  #parts: Buffer[] = [];

  constructor(
    readonly algorithm: string,
    readonly key?: Buffer,
  ) {}
  update(data: Data, encoding?: BufferEncoding): this {
    this.#parts.push(Buffer.from(bytes(data, encoding)));
    return this;
  }
  digest(encoding?: BufferEncoding | "buffer"): string | Buffer {
    const sum = digest(this.algorithm, Buffer.concat(this.#parts), this.key);
    return encoding && encoding !== "buffer" ? sum.toString(encoding) : sum;
  }
}

export const createHash = (algorithm: string): Hash => new Hash(algorithm);
export const createHmac = (algorithm: string, key: Data): Hash => new Hash(algorithm, bytes(key));
export const hash = (algorithm: string, data: Data, encoding: BufferEncoding | "buffer" = "hex") =>
  new Hash(algorithm).update(data).digest(encoding);
export const getHashes = (): string[] => ["md5", "sha1", "sha224", "sha256", "sha384", "sha512"];

export function randomBytes(count: number, done?: (error: null, bytes: Buffer) => void): Buffer {
  if (host.phase === "build")
    throw new Error("a random value from the top of a file would be the same in every call; make it inside a tool");
  const random = Buffer.from(host.randomBytes(count));
  if (done) queueMicrotask(() => done(null, random));
  return random;
}

export function randomFillSync<T extends NodeJS.ArrayBufferView>(
  array: T,
  offset = 0,
  size = array.byteLength - offset,
): T {
  bytes(array).set(randomBytes(size), offset);
  return array;
}

export const getRandomValues = <T extends NodeJS.ArrayBufferView>(array: T): T => randomFillSync(array);

export function randomInt(first: number, second?: number): number {
  const [least, limit] = second === undefined ? [0, first] : [first, second];
  if (!(limit > least)) throw new RangeError("the range of randomInt is empty");
  return least + Number(BigInt(`0x${randomBytes(16).toString("hex")}`) % BigInt(limit - least));
}

export function randomUUID(): string {
  const random = randomBytes(16);
  random[6] = (random[6] & 0x0f) | 0x40;
  random[8] = (random[8] & 0x3f) | 0x80;
  return random.toString("hex").replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

export function timingSafeEqual(one: Data, other: Data): boolean {
  const [left, right] = [bytes(one), bytes(other)];
  if (left.length !== right.length) throw new RangeError("Input buffers must have the same byte length");
  return left.reduce((differences, byte, index) => differences | (byte ^ right[index]), 0) === 0;
}

export const subtle = {
  digest: async (algorithm: string | { name: string }, data: Data): Promise<ArrayBuffer> =>
    new Uint8Array(digest(typeof algorithm === "string" ? algorithm : algorithm.name, bytes(data))).buffer,
};
export const webcrypto = { getRandomValues, randomUUID, subtle };

export default {
  createHash,
  createHmac,
  getHashes,
  hash,
  randomBytes,
  randomFillSync,
  randomInt,
  timingSafeEqual,
  webcrypto,
  ...webcrypto,
};
