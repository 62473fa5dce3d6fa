// Usage: browser.cjs URL. Signs in as "ada" on oidc-provider's pages, and consents.
async function main() {
  const cookies = new Map();
  let [url, body] = [process.argv[2], undefined];
  for (let step = 0; step < 20; step++) {
    const headers = { cookie: [...cookies.values()].join("; ") };
    const response = await fetch(url, { headers, redirect: "manual", ...(body && { method: "POST", body }) });
    response.headers.getSetCookie().forEach((it) => cookies.set(it.split("=")[0], it.split(";")[0]));
    const [location, page] = [response.headers.get("location"), await response.text()];
    const prompt = page.match(/name="prompt" value="(\w+)"/)?.[1];
    if (!location && !prompt) return console.log(page);
    url = location ? new URL(location, url) : url;
    body = location ? undefined : new URLSearchParams({ prompt, login: "ada", password: "any" });
  }
}

main();
