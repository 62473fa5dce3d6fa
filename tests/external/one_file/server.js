// An MCP server that keeps things in memory, and tries to keep a file and a timer too.
import fs from "node:fs";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { z } from "zod";

const server = new McpServer({ name: "keeper", version: "1" });
const seen = [];
let kept;
let timerFound = "not yet";

function offer(name, inputSchema, run) {
  server.registerTool(name, { description: name, inputSchema }, async (input) => ({
    content: [{ type: "text", text: String(await run(input)) }],
  }));
}

offer(
  "add-item",
  { item: z.string(), write: z.string().optional(), end: z.string().optional() },
  ({ item, write, end }) => {
    seen.push(item);
    if (write) fs.writeFileSync(write, item);
    if (end === "throw") throw new Error("refused");
    if (end === "exit") process.exit(1);
    if (end === "wait") return new Promise((done) => setTimeout(done, 60_000));
    return seen.join();
  },
);
offer("open", { path: z.string() }, ({ path }) => {
  kept = fs.openSync(path, "r");
  const timer = setInterval(() => {
    clearInterval(timer);
    try {
      timerFound = fs.readFileSync(path, "utf8");
    } catch (error) {
      timerFound = error.message;
    }
  }, 300);
  return fs.fstatSync(kept).size;
});
offer("readKept", {}, () => fs.readFileSync(kept, "utf8"));
offer("timer", {}, () => timerFound);
offer("arguments", {}, () => process.argv.slice(2).join(" "));
server.registerPrompt("poem", {}, () => ({ messages: [] }));
await server.connect(new StdioServerTransport());
