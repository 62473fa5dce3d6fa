// Stands in for the packages that are `fetch` over sockets.
export const { Headers, Request, Response, FormData, Blob, File } = globalThis;
export const fetch: typeof globalThis.fetch = (...request) => globalThis.fetch(...request);
export default fetch;
