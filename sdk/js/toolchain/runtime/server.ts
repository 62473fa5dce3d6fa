// Serves an MCP server's tools, by being its client on a stdin and a stdout that lead nowhere else.
//
// The server starts in its first call, since it reads its arguments, variables and files as it starts.
import { traceback } from "./globals.ts";

import { type Ending, host, snakeCase } from "./host.ts";
import { noteTimeZone } from "./locale.ts";
import { catchUp, finish, newId } from "./loop.ts";
import { environment, process } from "./process.ts";

type Json = Record<string, any>;

const INVALID_PARAMS = -32602;
const MAX_PAGES = 100;
const LEVELS: Record<string, string> = { debug: "debug", info: "info", notice: "info", warning: "warn" };

const replies = new Map<number, (reply: Json) => void>();
let unfinishedLine = "";
let started: Promise<{ capabilities: Json; tools: Json[] }> | undefined;

const report = (error: unknown): void => host.log("warn", traceback(error).toWellFormed());

function send(message: Json): void {
  const line = `${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`;
  process.stdin.emit("data", process.stdin.encoding ? line : Buffer.from(line));
}

function receive({ id, method, params = {}, ...reply }: Json): void {
  if (method === "notifications/progress") host.progress(params.progress, params.total, params.message);
  else if (method === "notifications/message") {
    host.log(
      LEVELS[params.level] ?? "error",
      typeof params.data === "string" ? params.data : (JSON.stringify(params.data) ?? ""),
    );
  } else if (!method) replies.get(id)?.(reply);
  else if (id !== undefined) {
    const answer =
      method === "ping" ? { result: {} } : { error: { code: -32601, message: `toolcell does not pass on ${method}` } };
    queueMicrotask(() => send({ id, ...answer }));
  }
}

process.stdout.sink = (text) => {
  const lines = (unfinishedLine + text).split("\n");
  unfinishedLine = lines.pop() ?? "";
  for (const line of lines) {
    if (line.startsWith("{") && line.includes('"jsonrpc"')) receive(JSON.parse(line));
    else process.stderr.write(`${line}\n`);
  }
};

async function ask(method: string, params: Json): Promise<Json> {
  const id = newId();
  const { result, error } = await new Promise<Json>((resolve) => {
    replies.set(id, resolve);
    send({ id, method, params });
  });
  replies.delete(id);
  if (error) throw Object.assign(new Error(error.message), { code: error.code });
  return result;
}

async function list(kind: string, key = kind): Promise<Json[]> {
  const all = [];
  for (let cursor, pages = 0; pages++ < MAX_PAGES;) {
    const page = await ask(`${kind}/list`, { cursor });
    all.push(...page[key]);
    if (!(cursor = page.nextCursor)) break;
  }
  return all;
}

async function start(): NonNullable<typeof started> {
  noteTimeZone(process.env.TZ);
  await new Promise((resolve, reject) => {
    process.stdin.on("newListener", (event) => event === "data" && setTimeout(resolve));
    host.program(() => {}).catch(reject);
  });
  const clientInfo = { name: "toolcell", version: "1" };
  const { capabilities } = await ask("initialize", { protocolVersion: "2025-06-18", capabilities: {}, clientInfo });
  send({ method: "notifications/initialized" });
  return { capabilities, tools: capabilities.tools ? await list("tools") : [] };
}

async function describe(): Promise<Json> {
  const { capabilities, tools } = await start();
  const leftOut = [];
  for (const [kind, word] of [
    ["resources", "resource"],
    ["prompts", "prompt"],
  ]) {
    const all = capabilities[kind] ? await list(kind).catch(() => []) : [];
    leftOut.push(...all.map(({ name }) => `the ${word} ${name}`));
  }
  const templates = capabilities.resources
    ? await list("resources/templates", "resourceTemplates").catch(() => [])
    : [];
  leftOut.push(...templates.map(({ name }) => `the resource ${name}`));
  if (!tools.length) throw new Error("the server has no tools");
  const listed = tools.map(({ name, title, description = title ?? "", inputSchema, outputSchema }) => ({
    name: snakeCase(name),
    description,
    input_schema: inputSchema,
    output_schema: outputSchema,
  }));
  return { tools: listed, server: { left_out: leftOut } };
}

async function call(name: string, input: string): Promise<Ending> {
  const tool = (await (started ??= start())).tools.find((listed) => snakeCase(listed.name) === name);
  if (!tool) return ["failed", `with these arguments and variables, the server has no tool ${name}`];
  const request = { name: tool.name, arguments: JSON.parse(input), _meta: { progressToken: newId() } };
  const { content = [], structuredContent, isError } = await ask("tools/call", request);
  if (isError)
    return [
      "failed",
      content
        .map((part: Json) => part.text ?? "")
        .join("\n")
        .toWellFormed(),
    ];
  if (tool.outputSchema) return ["json", JSON.stringify(structuredContent ?? null)];
  const parts = content.map((part: Json) =>
    part.type === "resource_link" ? { type: "text", text: JSON.stringify(part) } : part,
  );
  return ["content", JSON.stringify(parts)];
}

host.load = () => undefined;

host.describe = () => {
  host.phase = "call";
  environment.inventsCredentials = true;
  try {
    return JSON.stringify(finish(describe, report));
  } catch (error) {
    const isListening = process.stdin.listenerCount("data") > 0;
    const expected = isListening ? "" : "it neither imports `tool` from toolcell, nor starts an MCP server on stdio: ";
    throw (expected + traceback(error)).toWellFormed();
  }
};

host.call = (name, input) => {
  catchUp(report);
  host.phase = "call";
  try {
    return finish(() => call(name, input), report);
  } catch (error) {
    const { code, message = String(error) } = Object(error);
    if (code === undefined || typeof code === "string") {
      // The server itself has failed, which would have ended its process.
      console.error(traceback(error));
      host.exit(1);
    }
    return [code === INVALID_PARAMS ? "invalid-arguments" : "failed", message.toWellFormed()];
  }
};
