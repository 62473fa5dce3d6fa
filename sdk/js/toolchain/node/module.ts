import { dirname, resolve } from "node:path";

import { host } from "../runtime/host.ts";
import { fileURLToPath } from "./url.ts";

/** All modules were bundled in the build, so this `require` finds only a package's own package.json. */
export function createRequire(from: string | URL): (name: string) => unknown {
  const directory = dirname(String(from).startsWith("file:") ? fileURLToPath(from) : String(from));
  return (name) => {
    const text = host.facts.files[resolve(directory, name)];
    if (text) return JSON.parse(text);
    throw Object.assign(new Error(`Cannot find module '${name}': a plugin has only what it imports`), {
      code: "MODULE_NOT_FOUND",
    });
  };
}

export default { createRequire };
