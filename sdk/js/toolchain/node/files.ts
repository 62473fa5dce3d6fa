// The operations of `node:fs`, all synchronous. fs.cts and fs-promises.cts give them their three forms.
import { dirname, join, relative, resolve } from "node:path";

import { host, type Kind, type RawStat, requireCall } from "../runtime/host.ts";
import { fileURLToPath } from "./url.ts";

export type Name = string | URL | Buffer;
type Options = BufferEncoding | { encoding?: BufferEncoding | null; flag?: string | number; mode?: number } | null;

const CHUNK_BYTES = 1 << 20;
const MAX_LINKS = 40;
/** Where the program believes itself to be. Only its package.json files are there. */
const PACKAGE = "/.toolcell-package";

export const constants = {
  F_OK: 0,
  X_OK: 1,
  W_OK: 2,
  R_OK: 4,
  COPYFILE_EXCL: 1,
  O_RDONLY: 0,
  O_WRONLY: 1,
  O_RDWR: 2,
  O_CREAT: 64,
  O_EXCL: 128,
  O_TRUNC: 512,
  O_APPEND: 1024,
};

const ERRORS: Record<string, string> = {
  access: "EACCES: permission denied",
  "bad-descriptor": "EBADF: bad file descriptor",
  busy: "EBUSY: resource busy or locked",
  "cross-device": "EXDEV: cross-device link not permitted",
  exist: "EEXIST: file already exists",
  invalid: "EINVAL: invalid argument",
  "is-directory": "EISDIR: illegal operation on a directory",
  loop: "ELOOP: too many symbolic links encountered",
  "name-too-long": "ENAMETOOLONG: name too long",
  "no-entry": "ENOENT: no such file or directory",
  "not-directory": "ENOTDIR: not a directory",
  "not-empty": "ENOTEMPTY: directory not empty",
  "not-permitted": "EPERM: operation not permitted",
  package: "EROFS: a plugin has no folder of its own; point it at a granted file, with `env` or `args`",
  unsupported: "ENOTSUP: operation not supported",
};

const text = (name: Name): string => (name instanceof URL ? fileURLToPath(name) : String(name).toWellFormed());
const settings = (options?: Options) => (typeof options === "string" ? { encoding: options } : (options ?? {}));
const isCode = (error: unknown, ...codes: string[]): boolean => codes.includes(Object(error).code);

/** A path as the host takes it. It starts from the project, since the host would not see a leading slash. */
function forHost(path: string, writes: boolean): string {
  if (`${path}/`.startsWith(`${PACKAGE}/`)) throw writes ? "package" : "no-entry";
  if (!path) throw "no-entry";
  requireCall("A file");
  if (path.startsWith("/.toolcell-scratch")) return path;
  return path.startsWith("/") ? `.${process.cwd().replace(/[^/]+/g, "..")}${path}` : `./${path}`;
}

/** Runs an operation of the host, and words its failure as Node.js does. */
function attempt<T>(syscall: string, name: Name | undefined, operation: (path: string) => T, writes = false): T {
  const path = name === undefined ? undefined : text(name);
  try {
    return operation(path === undefined ? "" : forHost(path, writes));
  } catch (code) {
    if (typeof code !== "string") throw code;
    const words = ERRORS[code] ?? `EIO: ${code}`;
    throw Object.assign(new Error(`${words}, ${syscall}${path === undefined ? "" : ` '${path}'`}`), {
      code: words.split(":")[0],
      syscall,
      path,
    });
  }
}

class Entry {
  #kind: Kind;

  constructor(kind: Kind) {
    this.#kind = kind;
  }
  isFile(): boolean {
    return this.#kind === "file";
  }
  isDirectory(): boolean {
    return this.#kind === "directory";
  }
  isSymbolicLink(): boolean {
    return this.#kind === "link";
  }
}

/** WASI has no time of birth. Node.js too gives the time of the last change where a system has none. */
function stats([kind, size, nlink, atimeMs, mtimeMs, ctimeMs]: RawStat, name: Name) {
  const [atime, mtime, ctime] = [atimeMs, mtimeMs, ctimeMs].map((time) => new Date(Math.round(time)));
  const kindBits = { file: 0o100000, directory: 0o40000, link: 0o120000, other: 0 }[kind];
  const found = Object.assign(new Entry(kind), {
    size,
    nlink,
    atimeMs,
    mtimeMs,
    ctimeMs,
    birthtimeMs: ctimeMs,
    atime,
    mtime,
    ctime,
    birthtime: ctime,
  });
  return Object.defineProperty(found, "mode", {
    get: () => kindBits | (kind === "link" ? 0o777 : attempt("stat", name, host.mode)),
  });
}

const statOf =
  (syscall: string, follows: boolean) =>
  (name: Name, { throwIfNoEntry = true, bigint = false } = {}) => {
    if (bigint) throw new TypeError("a plugin's stat has no `bigint` option");
    const own = host.facts.files[text(name)];
    try {
      return stats(
        own ? ["file", Buffer.byteLength(own), 1, 0, 0, 0] : attempt(syscall, name, (path) => host.stat(path, follows)),
        name,
      );
    } catch (error) {
      if (throwIfNoEntry || !isCode(error, "ENOENT", "ENOTDIR")) throw error;
      return undefined;
    }
  };

const opened = new Map<number, { name: Name; position: number; appends: boolean }>();
let lastDescriptor = 2;

function onOpen<T>(syscall: string, fd: number, operation: (file: NonNullable<ReturnType<typeof opened.get>>) => T): T {
  return attempt(syscall, undefined, () => {
    const file = opened.get(fd);
    if (!file) throw "bad-descriptor";
    requireCall("A file");
    return operation(file);
  });
}

function withOpen<T>(file: Name | number, flag: string | number, mode: number | undefined, use: (fd: number) => T): T {
  if (typeof file === "number") return use(file);
  const fd = operations.open(file, flag, mode);
  try {
    return use(fd);
  } finally {
    operations.close(fd);
  }
}

function flagBits(flag: string): number {
  const { O_WRONLY, O_RDWR, O_CREAT, O_EXCL, O_TRUNC, O_APPEND } = constants;
  if (!/^[rwa][xs+]*$/.test(flag)) throw new TypeError(`The flags '${flag}' are invalid`);
  const creating = { r: 0, w: O_CREAT | O_TRUNC, a: O_CREAT | O_APPEND }[flag[0]] ?? 0;
  return creating | (flag.includes("x") ? O_EXCL : 0) | (flag.includes("+") ? O_RDWR : creating && O_WRONLY);
}

export const exists = (name: Name): boolean => {
  try {
    return !!operations.stat(name);
  } catch (error) {
    if (!Object(error).code) throw error;
    return false;
  }
};

export const operations = {
  stat: statOf("stat", true),
  lstat: statOf("lstat", false),
  access: (name: Name): void => void statOf("access", true)(name),
  readlink: (name: Name): string => attempt("readlink", name, host.readLink),
  unlink: (name: Name): void => attempt("unlink", name, host.removeFile, true),
  rmdir: (name: Name): void => attempt("rmdir", name, host.removeDirectory, true),
  rename: (from: Name, to: Name): void =>
    attempt("rename", from, (path) => host.rename(path, forHost(text(to), true)), true),
  symlink: (target: Name, name: Name): void => attempt("symlink", name, (path) => host.link(text(target), path), true),
  chmod: (name: Name, mode: number | string): void =>
    attempt(
      "chmod",
      name,
      (path) => host.setMode(path, (typeof mode === "string" ? parseInt(mode, 8) : mode) & 0o777),
      true,
    ),
  utimes(name: Name, ...times: [Date | number, Date | number]): void {
    const [accessed, modified] = times.map((time) => (time instanceof Date ? time.getTime() : time * 1000));
    attempt("utime", name, (path) => host.setTimes(path, accessed, modified), true);
  },

  open(name: Name, flag: string | number = "r", mode?: number): number {
    const bits = typeof flag === "string" ? flagBits(flag) : flag;
    const has = (bit: number): number => Number((bits & bit) !== 0);
    const how = has(constants.O_CREAT) | (has(constants.O_EXCL) << 2) | (has(constants.O_TRUNC) << 3);
    const access = [1, 2, 3][bits & 3];
    const takesMode = typeof mode === "number" && has(constants.O_CREAT) && !exists(name);
    const fd = ++lastDescriptor;
    attempt("open", name, (path) => host.open(fd, path, how, access), access > 1);
    if (takesMode) operations.chmod(name, mode & ~0o022);
    opened.set(fd, { name, position: 0, appends: !!has(constants.O_APPEND) });
    return fd;
  },
  close(fd: number): void {
    opened.delete(fd);
    host.close(fd);
  },
  fstat: (fd: number) => onOpen("fstat", fd, ({ name }) => stats(host.statOpen(fd), name)),
  ftruncate: (fd: number, size = 0): void => onOpen("ftruncate", fd, () => host.truncate(fd, size)),
  /** The commit syncs all that a call has written. */
  fsync: (fd: number): void => onOpen("fsync", fd, () => {}),
  read(
    fd: number,
    buffer: Uint8Array,
    start: number | { offset?: number; length?: number; position?: number } = 0,
    size?: number,
    from?: number | null,
  ): number {
    const {
      offset = 0,
      length = buffer.byteLength - offset,
      position,
    } = typeof start === "object" ? start : { offset: start, length: size, position: from };
    return onOpen("read", fd, (file) => {
      const isHere = position === undefined || position === null || position < 0;
      const bytes = host.read(fd, length, isHere ? file.position : Number(position));
      new Uint8Array(buffer.buffer, buffer.byteOffset, buffer.byteLength).set(bytes, offset);
      if (isHere) file.position += bytes.length;
      return bytes.length;
    });
  },
  write(fd: number, data: string | Uint8Array, ...rest: any[]): number {
    const [offset, length = Infinity, position] = typeof data === "string" ? [0, undefined, rest[0]] : rest;
    const whole =
      typeof data === "string"
        ? Buffer.from(data, rest[1])
        : new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
    const bytes = whole.subarray(offset ?? 0, (offset ?? 0) + (length ?? Infinity));
    if (fd === 1 || fd === 2) return process[fd === 1 ? "stdout" : "stderr"].write(bytes) ? bytes.length : 0;
    return onOpen("write", fd, (file) => {
      const start = file.appends ? host.statOpen(fd)[1] : (position ?? file.position);
      for (let done = 0; done < bytes.length;)
        done += host.write(fd, bytes.subarray(done, done + CHUNK_BYTES), start + done);
      if (typeof position !== "number") file.position = start + bytes.length;
      return bytes.length;
    });
  },

  readFile(file: Name | number, options?: Options): string | Buffer {
    const { encoding, flag = "r" } = settings(options);
    const own = typeof file === "number" ? undefined : host.facts.files[text(file)];
    const readAll = (fd: number): Buffer => {
      const chunks = [];
      if (operations.fstat(fd).isDirectory())
        attempt("read", undefined, () => {
          throw "is-directory";
        });
      for (;;) {
        const chunk = onOpen("read", fd, (open) => {
          const bytes = host.read(fd, CHUNK_BYTES, open.position);
          open.position += bytes.length;
          return bytes;
        });
        if (!chunk.length) return Buffer.concat(chunks);
        chunks.push(chunk);
      }
    };
    const bytes = own ? Buffer.from(own) : withOpen(file, flag, undefined, readAll);
    return encoding ? bytes.toString(encoding) : bytes;
  },
  writeFile(file: Name | number, data: string | Uint8Array, options?: Options): void {
    if (typeof data !== "string" && !ArrayBuffer.isView(data))
      throw new TypeError('The "data" argument must be a string, a Buffer or a typed array');
    const { encoding, flag = "w", mode } = settings(options);
    withOpen(file, flag, mode, (fd) =>
      operations.write(fd, typeof data === "string" ? Buffer.from(data, encoding ?? undefined) : data),
    );
  },
  appendFile: (file: Name | number, data: string | Uint8Array, options?: Options): void =>
    operations.writeFile(file, data, { flag: "a", ...settings(options) }),
  truncate: (name: Name, size = 0): void => withOpen(name, "r+", undefined, (fd) => operations.ftruncate(fd, size)),
  copyFile(from: Name, to: Name, how = 0): void {
    const mode = attempt("copyfile", from, host.mode);
    operations.writeFile(to, operations.readFile(from), { flag: how & constants.COPYFILE_EXCL ? "wx" : "w", mode });
  },

  readdir(name: Name, options?: { withFileTypes?: boolean; recursive?: boolean } | string | null): unknown[] {
    const { withFileTypes, recursive } = Object(options);
    const entries = [];
    for (const pending = [text(name)]; pending.length;) {
      const parentPath = pending.shift() ?? "";
      for (const [name, kind] of attempt("scandir", parentPath, host.list)) {
        entries.push(Object.assign(new Entry(kind), { name, parentPath, path: parentPath }));
        if (recursive && kind === "directory") pending.push(join(parentPath, name));
      }
    }
    return withFileTypes ? entries : entries.map((entry) => join(relative(text(name), entry.parentPath), entry.name));
  },
  mkdir(name: Name, options?: { recursive?: boolean; mode?: number } | number): string | undefined {
    const { recursive, mode } = typeof options === "number" ? { mode: options, recursive: false } : (options ?? {});
    const path = text(name);
    if (recursive && exists(path) && operations.stat(path)?.isDirectory()) return undefined;
    const first =
      recursive && dirname(path) !== path && !exists(dirname(path))
        ? operations.mkdir(dirname(path), options)
        : undefined;
    attempt("mkdir", path, host.makeDirectory, true);
    if (mode !== undefined) operations.chmod(path, mode & ~0o022);
    return recursive ? (first ?? resolve(path)) : undefined;
  },
  mkdtemp(prefix: string): string {
    const path = prefix + crypto.randomUUID().slice(0, 6);
    operations.mkdir(path, 0o700);
    return path;
  },
  rm(name: Name, { recursive = false, force = false } = {}): void {
    const found = operations.lstat(name, { throwIfNoEntry: !force });
    if (!found) return;
    if (!found.isDirectory() || !recursive) return operations.unlink(name);
    for (const entry of operations.readdir(name)) operations.rm(join(text(name), String(entry)), { recursive });
    operations.rmdir(name);
  },
  realpath(name: Name): string {
    if (text(name).startsWith(PACKAGE)) return text(name);
    statOf("realpath", true)(name);
    const pending = (text(name).startsWith("/") ? text(name) : `${process.cwd()}/${text(name)}`).split("/");
    let real = "/";
    for (let links = 0; pending.length && links <= MAX_LINKS;) {
      const next = join(real, pending.shift() ?? "");
      // The project's own path is a real one, and a call need not be allowed to look at it.
      if (`${process.cwd()}/`.startsWith(join(next, "/")) || !operations.lstat(next)?.isSymbolicLink()) {
        real = next;
        continue;
      }
      const target = operations.readlink(next);
      pending.unshift(...target.split("/"));
      if (target.startsWith("/")) real = "/";
      links++;
    }
    return real;
  },
};
