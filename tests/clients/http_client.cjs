// Usage: http_client.cjs TOKEN CALLS OTHERS. Sends requests to the address CALLS, and notifications and answers to
// OTHERS. Answers one question with yes and one with no, cancels a call, and prints what it saw.

const { setTimeout: sleep } = require("node:timers/promises");
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");
const { ElicitRequestSchema } = require("@modelcontextprotocol/sdk/types.js");

const [token, calls, others] = process.argv.slice(2);

function balance(_url, request) {
  const message = JSON.parse(request.body ?? "{}");
  return fetch(`http://${"id" in message && "method" in message ? calls : others}/mcp`, request);
}

async function untilMetric(line) {
  const deadline = Date.now() + 60_000;
  while (!(await (await fetch(`http://${calls}/metrics`)).text()).includes(line)) {
    if (Date.now() > deadline) throw new Error(`gave up waiting for ${line}`);
    await sleep(10);
  }
}

async function main() {
  const report = { questions: [], results: [], errors: [] };
  const client = new Client({ name: "tests", version: "1" }, { capabilities: { elicitation: {} } });
  client.onerror = (error) => report.errors.push(String(error));
  client.setRequestHandler(ElicitRequestSchema, ({ params }) => {
    report.questions.push(params.message);
    return { action: "accept", content: { allow: report.questions.length === 1 } };
  });
  const options = { fetch: balance, requestInit: { headers: { authorization: `Bearer ${token}` } } };
  await client.connect(new StreamableHTTPClientTransport(new URL(`http://${calls}/mcp`), options));
  report.results.push(await client.callTool({ name: "ping" }));
  report.results.push(await client.callTool({ name: "ping" }));

  const stop = new AbortController();
  const call = { name: "sleep_for", arguments: { milliseconds: 80_000 } };
  const stopped = client.callTool(call, undefined, { signal: stop.signal, timeout: 85_000 }).catch(String);
  await untilMetric("toolcell_calls_running 1");
  stop.abort("the user pressed Escape");
  // The client is still connected here, so only its notice can have ended the call.
  await untilMetric('{outcome="cancelled"} 1');
  report.stopped = await stopped;
  report.results.push(await client.callTool({ name: "unix_seconds" }));
  console.log(JSON.stringify(report));
  await client.close();
}

main();
