// Decides what each import of Node.js's own modules becomes, and which ones fail the build.
import { existsSync, readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, extname, join, relative } from "node:path";
import { transform } from "esbuild";

/** @import { Metafile, Plugin } from "esbuild" */

/** Modules that are files in node/. */
const OWN = new Map([
  ...["buffer", "crypto", "module", "os", "tty", "url", "util"].map(
    (name) => /** @type {const} */ ([name, `${name}.ts`]),
  ),
  ["fs", "fs.cts"],
  ["fs/promises", "fs-promises.cts"],
  ["path", "path.cts"],
  ["process", "process.cts"],
  ["timers/promises", "timers-promises.ts"],
]);
/** Modules that a package stands in for. */
const LIBRARIES = new Map([
  ["assert", "assert/"],
  ["events", "events/"],
  ["stream", "readable-stream"],
  ["stream/web", "web-streams-polyfill"],
  ["string_decoder", "string_decoder/"],
]);
/** Packages that are `fetch` over sockets. */
const FETCHES = ["node-fetch", "cross-fetch"];

/** @type {[RegExp, string][]} */
const REASONS = [
  [/\.node$/, "is native code, and a plugin runs only WebAssembly; use a package in pure JavaScript"],
  [
    /^(child_process|cluster|worker_threads)$/,
    "starts programs or threads, which a plugin cannot; do that work with a library",
  ],
  [/^(net|tls|dgram|dns|https?|http2)(\/|$)/, "needs sockets, which a plugin has not; use fetch"],
  [/./, "is not available in a plugin"],
];

/** A module of which any use throws. It can still be imported and extended. @param {string} name */
const unusable = (name) => `
  const refuse = () => { throw new Error(${JSON.stringify(`${name} was left out of this plugin with --unused`)}); };
  const anything = new Proxy(function () {}, {
    get: (target, key) => (key === "prototype" ? target.prototype : key === "__esModule" || key === "then" || typeof key === "symbol" ? undefined : anything),
    getPrototypeOf: () => (inherited ??= new Proxy({}, { get: (_, key) => anything[key] })),
    apply: refuse,
    construct: refuse,
  });
  var inherited;
  module.exports = anything;`;

/**
 * @param {string} toolchain This directory.
 * @param {string} project Where the author's own zod is looked for first.
 * @param {string[]} unused
 * @param {"runtime"} [part] The runtime makes the globals that the program's `buffer` and `util` stand for.
 * @returns {Plugin}
 */
export function standIns(toolchain, project, unused, part) {
  return {
    name: "stand-ins",
    setup(build) {
      build.onResolve({ filter: /^[^./]|\.node$/ }, ({ path, kind, importer, pluginData }) => {
        const from = (/** @type {string} */ resolveDir, name = path) =>
          build.resolve(name, { kind, resolveDir, pluginData: true });
        const name = path
          .replace(/^node:/, "")
          .replace(/^(path)\/posix$/, "$1")
          .replace(/^(process|buffer)\/$/, "$1");
        if (pluginData) return undefined;
        if (unused.some((it) => `${name}/`.startsWith(`${it.replace(/^node:/, "")}/`)))
          return { path: name, namespace: "unused" };
        if (path === "toolcell") return { path: join(toolchain, "../index.js") };
        if (path === "zod" && importer === join(toolchain, "../index.js")) return from(project);
        if (part && name === "buffer") return from(toolchain, "buffer/");
        // This package's build for browsers only names the globals that it is here to provide.
        if (part && path === "formdata-node")
          return { path: join(toolchain, "../../node_modules", path, "lib/form-data.js") };
        if (FETCHES.includes(path)) return { path: join(toolchain, "node/fetch.ts") };
        if (OWN.has(name)) return { path: join(toolchain, "node", OWN.get(name) ?? ""), sideEffects: false };
        if (LIBRARIES.has(name)) return from(toolchain, LIBRARIES.get(name));
        // Whether this fails the build is known only once unused code has been dropped.
        return isBuiltin(path) || path.startsWith("node:") || path.endsWith(".node")
          ? { path: name, external: true, sideEffects: false }
          : undefined;
      });
      build.onLoad({ filter: /./, namespace: "unused" }, ({ path }) => ({ contents: unusable(path) }));
    },
  };
}

/** Where a bundled file believes itself to be. @param {string} file @param {string} entry */
export function placeOf(file, entry) {
  const inPackage = file.split("/node_modules/").slice(1).join("/node_modules/");
  return join("/.toolcell-package", inPackage || join("/", relative(dirname(dirname(entry)), file)));
}

/**
 * Tells each file that asks where it is. Such a file often goes on to read its package.json, so that is put in `files`.
 * @param {string} entry
 * @param {Record<string, string>} files
 * @returns {Plugin}
 */
export function ownFiles(entry, files) {
  return {
    name: "own-files",
    setup(build) {
      build.onLoad({ filter: /\.[cm]?[jt]s$/, namespace: "file" }, async ({ path }) => {
        const text = readFileSync(path, "utf8");
        if (!/import\.meta|__dirname|__filename|require\.main/.test(text)) return undefined;
        const manifest = ["", "..", "../..", "../../.."]
          .map((up) => join(dirname(path), up, "package.json"))
          .find(existsSync);
        if (manifest) files[placeOf(manifest, entry)] = readFileSync(manifest, "utf8");
        const place = placeOf(path, entry);
        const values = {
          "import.meta.url": encodeURI(`file://${place}`),
          "import.meta.filename": place,
          "import.meta.dirname": dirname(place),
          "import.meta.main": path === entry,
          __filename: place,
          __dirname: dirname(place),
        };
        const define = Object.fromEntries(Object.entries(values).map(([name, value]) => [name, JSON.stringify(value)]));
        define["require.main"] = path === entry ? "module" : "undefined";
        const loader = extname(path).endsWith("ts") ? "ts" : "js";
        return { contents: (await transform(text, { define, loader, sourcemap: "inline", sourcefile: path })).code };
      });
    },
  };
}

/** Why the bundle cannot work, if it still imports a module that nothing stands in for. @param {Metafile} metafile */
export function cannotWork({ inputs, outputs }) {
  const output = outputs["bundle.js"];
  const missing = new Set(output.imports.map(({ path }) => path));
  /** @type {Map<string, string>} */
  const lines = new Map();
  for (const [file, { bytesInOutput }] of Object.entries(output.inputs)) {
    const { path } = inputs[file]?.imports.find(({ path, external }) => external && missing.has(path)) ?? {};
    if (!path || !bytesInOutput) continue;
    const owner = /.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(file)?.[1] ?? file;
    if (!lines.has(owner))
      lines.set(owner, `${owner} imports ${path}, which ${REASONS.find(([names]) => names.test(path))?.[1]}`);
  }
  if (!missing.size) return undefined;
  const wayOut =
    "If no tool needs such a module or package, leave it out with --unused NAME. A server that does need it has to run outside toolcell.";
  return [...(lines.size ? [...lines.values()].slice(0, 8) : [`it imports ${[...missing].join(", ")}`]), wayOut].join(
    "\n",
  );
}
