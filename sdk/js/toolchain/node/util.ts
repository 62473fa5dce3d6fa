import library from "util/";

export const { callbackify, debuglog, deprecate, format, inherits, inspect, promisify, types } = library;
export const { TextDecoder, TextEncoder } = globalThis;
export default { ...library, TextDecoder, TextEncoder };
