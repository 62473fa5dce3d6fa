// Serves the tools that a file has defined with the SDK.
import { traceback } from "./globals.ts";

import { type AnyTool, listing } from "./listing.ts";
import { type Ending, host, snakeCase } from "./host.ts";
import { noteTimeZone } from "./locale.ts";
import { finish } from "./loop.ts";
import { environment } from "./process.ts";

let tools = new Map<string, AnyTool>();
let description = "";

const rethrow = (error: unknown): never => {
  throw error;
};

async function runTopLevel(): Promise<void> {
  let exported: Record<string, unknown> = {};
  await host.program((all) => (exported = all));
  tools = new Map();
  for (const [exportedAs, value] of Object.entries(exported)) {
    if (typeof value !== "function" || !("definition" in value)) continue;
    const tool = value as AnyTool;
    const name = tool.definition.name ?? snakeCase(exportedAs);
    if (name === "default") throw new Error("a tool that is the default export needs a `name`");
    if (tools.has(name)) throw new Error(`two tools are named ${name}`);
    tools.set(name, tool);
  }
  if (!tools.size) throw new Error("it exports no tool; write: export const name = tool({ … })");
}

function ending(result: unknown, hasSchema: boolean): Ending {
  if (typeof result === "string" && !hasSchema) return ["text", result.toWellFormed()];
  const parts = Array.isArray(result) ? result : [result];
  if (!parts.some((part) => part instanceof host.sdk.Image)) return ["json", host.sdk.exactJson(result)];
  const content = parts.map((part) =>
    part instanceof host.sdk.Image
      ? { type: "image", data: Buffer.from(part.data).toString("base64"), mimeType: part.mimeType }
      : { type: "text", text: typeof part === "string" ? part : host.sdk.exactJson(part) },
  );
  return ["content", JSON.stringify(content)];
}

host.load = () => {
  // The runtime's own libraries have asked for variables such as NODE_DEBUG, which no call should have to look for.
  environment.askedInBuild.clear();
  try {
    finish(runTopLevel, rethrow);
    description = JSON.stringify({ tools: [...tools].map(([name, tool]) => listing(name, tool)) });
    return undefined;
  } catch (error) {
    const hint = environment.askedInBuild.size
      ? "\nThe top of a file runs in the build too, where no variable is set."
      : "";
    return (traceback(error) + hint).toWellFormed();
  }
};

host.describe = () => description;

/** Whether the top level has asked for a variable that this call has, so that what it made of that in the build is wrong. */
function isOutdated(): boolean {
  const asked = environment.askedInBuild;
  return asked.size > 0 && host.variables().some(([name]) => asked.has(name) || (asked.has("*") && name !== "TMPDIR"));
}

host.call = (name, input) => {
  host.phase = "call";
  try {
    if (isOutdated()) finish(runTopLevel, rethrow);
    const tool = tools.get(name);
    if (!tool) throw new Error(`this plugin has no tool named ${name}`);
    const { needs } = tool.definition;
    if (needs?.env ?? needs?.optional?.env) noteTimeZone(process.env.TZ);
    return ending(
      finish(() => tool(JSON.parse(input)), rethrow),
      !!tool.definition.output,
    );
  } catch (error) {
    if (error instanceof host.sdk.InvalidArguments) return ["invalid-arguments", error.message.toWellFormed()];
    console.error(traceback(error));
    return ["failed", (error instanceof Error ? error.message || error.name : traceback(error)).toWellFormed()];
  }
};
