// Usage: sign_in.cjs URL LOGIN CALLS. Connects with the official client, knowing nothing but the URL. It finds the issuer,
// registers, and signs in on the issuer's pages. Then it makes each [tool, arguments] of CALLS, and prints their texts.
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { UnauthorizedError } = require("@modelcontextprotocol/sdk/client/auth.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

const [server, login, calls] = process.argv.slice(2);
// Nothing listens here: the code is taken from the redirect.
const redirectUrl = "http://127.0.0.1/signed-in";
const kept = {};

const authProvider = {
  redirectUrl,
  clientMetadata: { redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
  clientInformation: () => kept.client,
  saveClientInformation: (client) => void (kept.client = client),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => void (kept.tokens = tokens),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
  redirectToAuthorization: (url) => void (kept.page = url),
};

async function codeFrom(url) {
  const cookies = new Map();
  let body;
  for (let step = 0; step < 20 && !url.href.startsWith(redirectUrl); step++) {
    const headers = { cookie: [...cookies.values()].join("; ") };
    const response = await fetch(url, { headers, redirect: "manual", ...(body && { method: "POST", body }) });
    response.headers.getSetCookie().forEach((it) => cookies.set(it.split("=")[0], it.split(";")[0]));
    const location = response.headers.get("location");
    const prompt = (await response.text()).match(/name="prompt" value="(\w+)"/)?.[1];
    url = location ? new URL(location, url) : url;
    body = location ? undefined : new URLSearchParams({ prompt, login, password: "any" });
  }
  if (!url.searchParams.has("code")) throw new Error(`the sign-in ended at ${url}`);
  return url.searchParams.get("code");
}

async function main() {
  const transport = () => new StreamableHTTPClientTransport(new URL(server), { authProvider });
  const first = transport();
  const refusal = await new Client({ name: "tests", version: "1" }).connect(first).catch((error) => error);
  if (!(refusal instanceof UnauthorizedError)) throw new Error(`expected to be sent to sign in, and got ${refusal}`);
  await first.finishAuth(await codeFrom(kept.page));

  const client = new Client({ name: "tests", version: "1" });
  await client.connect(transport());
  const texts = [];
  for (const [name, given] of JSON.parse(calls)) {
    texts.push((await client.callTool({ name, arguments: given })).content[0].text);
  }
  console.log(JSON.stringify(texts));
  await client.close();
}

main();
