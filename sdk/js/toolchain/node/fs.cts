import { constants, exists, type Name, operations } from "./files.ts";

type Operation = (...values: any[]) => unknown;
type StreamOptions = { encoding?: BufferEncoding; flags?: string; start?: number; end?: number };

const withCallback =
  (operation: Operation): Operation =>
  (...values) => {
    const done = values.pop();
    (async () => operation(...values))().then((result) => done(null, result, values[1]), done);
  };

// The package of streams is large, so it is loaded only by a program that uses one.
const streams = (): typeof import("node:stream") => require("node:stream");

function createReadStream(name: Name, options: StreamOptions | BufferEncoding = {}): unknown {
  const {
    encoding,
    start = 0,
    end = Infinity,
  }: StreamOptions = typeof options === "string" ? { encoding: options } : options;
  let [fd, position] = [0, start];
  return new (streams().Readable)({
    encoding,
    read() {
      try {
        const chunk = Buffer.alloc(Math.min(64 << 10, end + 1 - position));
        const length = operations.read((fd ||= operations.open(name)), chunk, 0, chunk.length, position);
        position += length;
        this.push(length ? chunk.subarray(0, length) : null);
      } catch (error) {
        this.destroy(error as Error);
      }
    },
    destroy: (error, done) => (operations.close(fd), done(error)),
  });
}

function createWriteStream(name: Name, { flags = "w" }: StreamOptions = {}): unknown {
  // Each write opens the file anew, so that a server's stream can serve a later call, under that call's authority.
  return new (streams().Writable)({
    construct: (done) => withCallback(operations.writeFile)(name, "", { flag: flags }, done),
    write: (chunk, _, done) => withCallback(operations.appendFile)(name, chunk, done),
  });
}

const forms = Object.entries(operations).flatMap(([name, operation]) => [
  [`${name}Sync`, operation],
  [name, withCallback(operation)],
]);
module.exports = {
  ...Object.fromEntries(forms),
  existsSync: exists,
  createReadStream,
  createWriteStream,
  constants,
  promises: require("./fs-promises.cts"),
};
