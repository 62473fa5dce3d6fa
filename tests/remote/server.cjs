// Usage: server.cjs [oauth]. Serves tools with the official TypeScript SDK, and prints their URL.
// With `oauth` it wants a token from oidc-provider, which it also starts.
const { randomUUID } = require("node:crypto");
const { once } = require("node:events");
const { createServer } = require("node:http");
const { McpServer } = require("@modelcontextprotocol/sdk/server/mcp.js");
const { StreamableHTTPServerTransport } = require("@modelcontextprotocol/sdk/server/streamableHttp.js");
const { EmptyResultSchema } = require("@modelcontextprotocol/sdk/types.js");
const { z } = require("zod");

const sessions = new Map();
const text = (text) => ({ content: [{ type: "text", text }] });
let cancelled = 0;
let refreshes = 0;

function tools() {
  const server = new McpServer({ name: "tests", version: "1" });
  const echo = server.registerTool("echo", { inputSchema: { text: z.string() } }, (given) => text(given.text));
  const numbers = { inputSchema: { a: z.number(), b: z.number() }, outputSchema: { sum: z.number() } };
  server.registerTool("add", numbers, ({ a, b }) => ({ ...text("done"), structuredContent: { sum: a + b } }));
  server.registerTool("fail", {}, () => Promise.reject(new Error("no such issue")));
  server.registerTool("picture", {}, () => ({ content: [{ type: "image", data: "AAAA", mimeType: "image/png" }] }));
  server.registerTool("wait", {}, async (extra) => {
    const params = { progressToken: extra._meta.progressToken, progress: 1, total: 2, message: "halfway" };
    await extra.sendNotification({ method: "notifications/progress", params });
    await once(extra.signal, "abort");
    cancelled += 1;
    return text("");
  });
  server.registerTool("cancelled", {}, () => text(`${cancelled}`));
  server.registerTool("ask", {}, async (extra) => {
    const requests = [
      { method: "sampling/createMessage", params: { messages: [], maxTokens: 1 } },
      { method: "elicitation/create", params: { message: "?", requestedSchema: { type: "object", properties: {} } } },
      { method: "roots/list" },
    ];
    const answers = await Promise.allSettled(requests.map((it) => extra.sendRequest(it, EmptyResultSchema)));
    return text(answers.map((answer) => answer.reason?.code).join(" "));
  });
  server.registerTool("change", {}, () => (echo.update({ description: "Changed." }), text("")));
  server.registerTool("forget", {}, () => (sessions.clear(), text("")));
  server.registerTool("whoami", {}, ({ authInfo }) => text(`${authInfo?.clientId} ${refreshes} ${authInfo?.token}`));
  return server;
}

async function serveMcp(request, response) {
  const id = request.headers["mcp-session-id"];
  let transport = sessions.get(id);
  if (id && !transport) {
    // This is what the SDK's own examples answer.
    const error = { code: -32000, message: "Bad Request: No valid session ID provided" };
    return response.writeHead(400).end(JSON.stringify({ jsonrpc: "2.0", error, id: null }));
  }
  if (!transport) {
    const onsessioninitialized = (id) => sessions.set(id, transport);
    transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID, onsessioninitialized });
    await tools().connect(transport);
  }
  await transport.handleRequest(request, response);
}

async function listen() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  return [server, `http://127.0.0.1:${server.address().port}`];
}

/** Starts the issuer, and gives a handler that lets only its tokens through to the tools at `origin`. */
async function guarded(origin) {
  const [server, issuer] = await listen();
  const { default: Provider } = await import(require.resolve("oidc-provider"));
  const getResourceServerInfo = (_, audience) => ({ scope: "tools", audience, accessTokenFormat: "opaque" });
  const provider = new Provider(issuer, {
    scopes: ["openid", "offline_access", "tools"],
    pkce: { required: () => true },
    rotateRefreshToken: true,
    features: { registration: { enabled: true }, resourceIndicators: { enabled: true, getResourceServerInfo } },
  });
  provider.on("grant.success", ({ oidc }) => (refreshes += oidc.params.grant_type === "refresh_token"));
  server.on("request", provider.callback());
  return async (request, response) => {
    if (request.url.startsWith("/.well-known/oauth-protected-resource")) {
      const metadata = { resource: `${origin}/mcp`, authorization_servers: [issuer], scopes_supported: ["tools"] };
      return response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(metadata));
    }
    const token = request.headers.authorization?.replace("Bearer ", "");
    const found = token && (await provider.AccessToken.find(token));
    if (found?.aud !== `${origin}/mcp`) {
      const challenge = `Bearer resource_metadata="${origin}/.well-known/oauth-protected-resource/mcp"`;
      return response.writeHead(401, { "www-authenticate": challenge }).end();
    }
    request.auth = { token, clientId: found.accountId };
    await serveMcp(request, response);
  };
}

async function main() {
  const [server, origin] = await listen();
  server.on("request", process.argv[2] === "oauth" ? await guarded(origin) : serveMcp);
  console.log(`${origin}/mcp`);
}

main();
