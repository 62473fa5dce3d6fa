// Usage: official.cjs TOOL PATH COMMAND... Does what plain.py does, with the official TypeScript client.

const { readFileSync } = require("node:fs");
const { createInterface } = require("node:readline");
const { setTimeout: sleep } = require("node:timers/promises");
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");

const ROUND_MS = 1000;
const PAUSE_MS = 5;
const IN_FLIGHT = 16;

const [name, path, command, ...args] = process.argv.slice(2);
const contents = readFileSync(path, "utf8");
const client = new Client({ name: "official", version: "1" });

/** The milliseconds that each call of one round took. */
async function times(pause) {
  const taken = [];
  for (const end = performance.now() + ROUND_MS; performance.now() < end; ) {
    const start = performance.now();
    const { content } = await client.callTool({ name, arguments: { path } });
    if (content[0].text !== contents) throw new Error(`wrong reply: ${content[0].text}`);
    taken.push(performance.now() - start);
    if (pause) await sleep(pause);
  }
  return taken;
}

async function medianMicroseconds(pause) {
  const sorted = (await times(pause)).sort((one, other) => one - other);
  return sorted[sorted.length >> 1] * 1e3;
}

async function callsASecond() {
  const start = performance.now();
  const lanes = await Promise.all(Array.from({ length: IN_FLIGHT }, () => times(0)));
  return (lanes.flat().length * 1e3) / (performance.now() - start);
}

async function main() {
  await client.connect(new StdioClientTransport({ command, args, env: process.env, stderr: "ignore" }));
  await client.listTools();
  for await (const _round of createInterface({ input: process.stdin })) {
    console.log(JSON.stringify([await medianMicroseconds(0), await medianMicroseconds(PAUSE_MS), await callsASecond()]));
  }
  await client.close();
}

main();
