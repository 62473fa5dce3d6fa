// Usage: genkit.cjs CALLS COMMAND [ARGUMENT...]. A scripted model asks Genkit's loop for each call in turn.
// Prints the tools that the model was offered, the results that it got back, and its last words.

const { createMcpClient } = require("@genkit-ai/mcp");
const { genkit } = require("genkit");
const { logger } = require("genkit/logging");
const { validateSchema } = require("@genkit-ai/core/schema");
const { disableGenkitOTelInitialization } = require("genkit/tracing");

// Genkit starts its development server only where this says "dev".
process.env.GENKIT_ENV = "prod";
disableGenkitOTelInitialization();
logger.setLogLevel("error");

async function main() {
  const [script, command, ...args] = process.argv.slice(2);
  const calls = JSON.parse(script);
  const ai = genkit({});
  const seen = {};
  const model = ai.defineModel({ name: "scripted", supports: { tools: true, multiturn: true } }, async (request) => {
    seen.tools = request.tools;
    seen.results = request.messages.flatMap((message) => message.content).flatMap((part) => part.toolResponse ?? []);
    const next = calls[seen.results.length];
    const part = next ? { toolRequest: { name: next[0], input: next[1] } } : { text: "done" };
    return { message: { role: "model", content: [part] }, finishReason: "stop" };
  });
  const client = createMcpClient({ name: "toolcell", mcpServer: { command, args, env: process.env } });
  await client.ready();
  const tools = await client.getActiveTools(ai);
  const { text } = await ai.generate({ model, tools, prompt: "Go.", maxTurns: calls.length });
  // Genkit compiles a schema only when its tool is called, and throws on a keyword that it does not know.
  for (const tool of seen.tools) {
    validateSchema({}, { jsonSchema: tool.inputSchema });
  }
  await client.disable();
  console.log(JSON.stringify({ ...seen, text }));
}

main();
