import { constants, type Name, operations } from "./files.ts";

type Operation = (...values: any[]) => unknown;

const promised =
  (operation: Operation): Operation =>
  async (...values) =>
    operation(...values);

async function open(name: Name, flag?: string | number, mode?: number): Promise<object> {
  const fd = operations.open(name, flag, mode);
  const on = (operation: Operation) => promised((...values) => operation(fd, ...values));
  const { close, fstat, fsync, ftruncate, readFile, writeFile } = operations;
  return {
    fd,
    close: on(close),
    [Symbol.asyncDispose]: on(close),
    stat: on(fstat),
    sync: on(fsync),
    datasync: on(fsync),
    truncate: on(ftruncate),
    readFile: on(readFile),
    writeFile: on(writeFile),
    appendFile: on(writeFile),
    read: async (buffer: Uint8Array, ...place: [number?, number?, number?]) => ({
      bytesRead: operations.read(fd, buffer, ...place),
      buffer,
    }),
    write: async (buffer: Uint8Array | string, ...place: unknown[]) => ({
      bytesWritten: operations.write(fd, buffer, ...place),
      buffer,
    }),
  };
}

module.exports = {
  ...Object.fromEntries(Object.entries(operations).map(([name, operation]) => [name, promised(operation)])),
  open,
  constants,
};
