// Usage: issuer.cjs PORT. Runs oidc-provider, at which any client may register and anyone signs in as an analyst.
const { generateKeyPairSync } = require("node:crypto");

async function main() {
  const { default: Provider } = await import(require.resolve("oidc-provider"));
  const port = Number(process.argv[2]);
  const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
  const getResourceServerInfo = (_, audience) => ({ scope: "tools", audience, accessTokenFormat: "jwt" });
  new Provider(`http://127.0.0.1:${port}`, {
    jwks: { keys: [key] },
    scopes: ["openid", "tools"],
    extraTokenClaims: () => ({ groups: ["everyone", "analysts"] }),
    features: { registration: { enabled: true }, resourceIndicators: { enabled: true, getResourceServerInfo } },
  }).listen(port, "127.0.0.1");
}

main();
