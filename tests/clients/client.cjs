// Usage: client.cjs CALLS COMMAND [ARGUMENT...]. Prints the server's tool names and each call's result.

const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");

async function main() {
  const [calls, command, ...args] = process.argv.slice(2);
  const client = new Client({ name: "tests", version: "1" });
  await client.connect(new StdioClientTransport({ command, args, env: process.env }));
  const tools = (await client.listTools()).tools.map((tool) => tool.name);
  const results = [];
  for (const [name, values] of JSON.parse(calls)) {
    results.push(await client.callTool({ name, arguments: values }));
  }
  await client.close();
  console.log(JSON.stringify({ tools, results }));
}

main();
