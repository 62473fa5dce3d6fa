// The packages that ship no types which TypeScript can find.
declare module "util/" {
  import util = require("node:util");
  export default util;
}
declare module "@ungap/structured-clone" {
  export default function structuredClone<T>(value: T): T;
}
declare module "event-target-shim" {
  export const { Event, EventTarget }: typeof globalThis;
  export type Event = globalThis.Event;
}
