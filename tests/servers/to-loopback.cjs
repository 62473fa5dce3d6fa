// Preloaded into an original server, so that whatever API it calls, the request goes to the test's mock.
const http = require("node:http");
const https = require("node:https");

const mock = new URL(process.env.MOCK_URL);
const plainFetch = globalThis.fetch;
globalThis.fetch = (url, options) => plainFetch(mock.origin + new URL(url).pathname + new URL(url).search, options);
https.request = ({ method, path, headers }, done) =>
  http.request({ hostname: mock.hostname, port: mock.port, method, path, headers }, done);
