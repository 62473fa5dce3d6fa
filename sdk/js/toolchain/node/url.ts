import { resolve } from "node:path";

export const { URL, URLSearchParams } = globalThis;

export function fileURLToPath(url: string | globalThis.URL): string {
  const { protocol, host, pathname } = new URL(url);
  if (protocol !== "file:" || host || /%2f/i.test(pathname)) throw new TypeError("The URL must name a local file");
  return decodeURIComponent(pathname);
}

export function pathToFileURL(path: string): globalThis.URL {
  const absolute = resolve(path)
    .replace(/(.)$/, path.endsWith("/") ? "$1/" : "$1")
    .replace("//", "/");
  return new URL(`file://${absolute.replace(/[%?#\\\t\r\n]/g, encodeURIComponent)}`);
}

export default { URL, URLSearchParams, fileURLToPath, pathToFileURL };
