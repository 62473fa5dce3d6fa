import { format, formatWithOptions, inspect, stripVTControlCharacters } from "node-inspect-extracted";
import library from "util/";

export const { callbackify, debuglog, deprecate, inherits, promisify, types } = library;
export const { TextDecoder, TextEncoder } = globalThis;
export { format, formatWithOptions, inspect, stripVTControlCharacters };
export default { ...library, format, formatWithOptions, inspect, stripVTControlCharacters, TextDecoder, TextEncoder };
