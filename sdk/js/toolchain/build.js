// Bundles a tool's file, or an MCP server, into the one script that the engine loads. None of that code runs here.
//
// The argument is a request in JSON. The answer on stdout is {"bundle": SCRIPT} or {"problem": TEXT}.
import { readFileSync, realpathSync } from "node:fs";
import { STATUS_CODES } from "node:http";
import { SourceMap } from "node:module";
import { dirname, join, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import * as esbuild from "esbuild";

import { cannotWork, ownFiles, placeOf, standIns } from "./modules.js";

/** @typedef {{file?: string, installed?: string, package?: string, unused: string[]}} Request */

const here = dirname(fileURLToPath(import.meta.url));
/** @satisfies {esbuild.BuildOptions} */
const common = {
  bundle: true,
  write: false,
  metafile: true,
  logLevel: "silent",
  // A package's build for browsers uses `fetch`, where its build for Node.js uses sockets.
  platform: "browser",
  target: "es2024",
  outfile: "bundle.js",
  define: { "process.env.NODE_ENV": "process.env.NODE_ENV" },
};

/** The program that the package installs. @param {string} directory */
function programOf(directory) {
  const { name, bin = {}, main } = JSON.parse(readFileSync(join(directory, "package.json"), "utf8"));
  const programs = typeof bin === "string" ? [bin] : [...new Set(Object.values(bin))];
  const program = bin[name.split("/").pop()] ?? (programs.length === 1 ? programs[0] : programs.length ? null : main);
  if (!program) throw new Error(`${name} does not name one program; install it, and build its server's file`);
  return realpathSync(resolve(directory, program));
}

/**
 * For each line of `code` that comes from the author's own files: that file, the line's number and its text.
 * @param {string} code
 * @param {string} map
 */
function sourceLines(code, map) {
  const payload = JSON.parse(map);
  const texts = new Map(
    payload.sources.map((/** @type {string} */ source, /** @type {number} */ index) => [
      source,
      payload.sourcesContent[index]?.split("\n"),
    ]),
  );
  const finder = new SourceMap(payload);
  return Object.fromEntries(
    code.split("\n").flatMap((text, line) => {
      const found = finder.findEntry(line, text.length);
      if (!("originalSource" in found) || /^\.\.\/|node_modules/.test(found.originalSource)) return [];
      const source = texts.get(found.originalSource)?.[found.originalLine] ?? "";
      return [[line, [found.originalSource, found.originalLine + 1, source.trim().slice(0, 200)]]];
    }),
  );
}

/** @param {Request} request */
async function bundle({ file, installed, package: name, unused }) {
  const entry = file ?? programOf(join(installed ?? "", "node_modules", name ?? ""));
  const base = installed ? realpathSync(installed) : dirname(entry);
  /** @type {Record<string, string>} */
  const files = {};
  const main = `import * as all from ${JSON.stringify(entry)}; toolcellExports(all);`;
  const program = await esbuild.build({
    ...common,
    absWorkingDir: base,
    stdin: { contents: main, resolveDir: base },
    format: "esm",
    sourcemap: "external",
    nodePaths: [resolve(here, "../../node_modules")],
    plugins: [standIns(here, dirname(entry), unused), ownFiles(entry, files)],
  });
  const inputs = Object.keys(program.metafile.inputs).map((input) => resolve(base, input));
  // A package must not make the build read other files of this machine.
  const stray = installed && inputs.find((input) => relative(resolve(here, "../.."), input).startsWith(".."));
  if (stray) throw new Error(`the package imports ${stray}, which is not part of it`);
  const refusal = cannotWork(program.metafile);
  if (refusal) throw new Error(refusal);

  const usesSdk = inputs.includes(resolve(here, "../index.js"));
  const runtime = await esbuild.build({
    ...common,
    entryPoints: [join(here, "runtime", usesSdk ? "tools.ts" : "server.ts")],
    format: "iife",
    plugins: [standIns(here, here, [], "runtime")],
  });
  const [map, code] = program.outputFiles.map((output) => output.text);
  const facts = { entry: placeOf(entry, entry), files, lines: sourceLines(code, map), statusTexts: STATUS_CODES };
  // The program starts on the first line, so that the engine's line numbers are those of the source map.
  return `toolcellHost.program = async (toolcellExports) => {${code}\n};
toolcellHost.facts = ${JSON.stringify(facts)};
${runtime.outputFiles[0].text}`;
}

/** @param {unknown} error */
async function explain(error) {
  const { errors, message } = /** @type {Partial<esbuild.BuildFailure>} */ (error);
  if (!errors) return message;
  const reports = await esbuild.formatMessages(errors.slice(0, 5), { kind: "error" });
  return reports.join("").replaceAll("✘ [ERROR] ", "").trim();
}

const answer = await bundle(JSON.parse(process.argv[2])).then(
  (script) => ({ bundle: script }),
  async (error) => ({ problem: await explain(error) }),
);
process.stdout.write(JSON.stringify(answer));
