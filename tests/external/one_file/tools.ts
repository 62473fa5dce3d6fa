// One tool for each thing that a JavaScript plugin is promised.
import { createHash, createHmac, randomUUID } from "node:crypto";
import {
  createReadStream,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import fs, { appendFile, readFile, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import path from "node:path";
import { format } from "node:util";
import { fetchUrl, Image, InvalidArguments, log, progress, readPath, state, tool, writePath } from "toolcell";
import { z } from "zod";

const greeting = process.env.GREETING ?? "Hello";
const API = "https://api.vendor.example";

export const greet = tool({
  description: "Greet someone.",
  input: z.object({ name: z.string() }),
  needs: { optional: { env: "GREETING" } },
  run: ({ name }) => `${greeting}, ${name}!`,
});

export const copy = tool({
  description: "Copy a file, and then read another.",
  input: z.object({ source: readPath().describe("What to copy."), to: writePath(), also: z.string().default("") }),
  async run({ source, to, also }) {
    await writeFile(to, await readFile(source));
    if (also) await readFile(also);
  },
});

export const issues = tool({
  description: "Post to a repository.",
  input: z.object({ repo: z.string(), library: z.literal("fetch"), path: z.string().optional() }),
  needs: {
    http: `GET,POST ${API}/repos/{repo/}/`,
    secret: { name: "token", sendTo: API, header: "Authorization", format: "Bearer {}" },
  },
  async run({ repo, path }) {
    const url = new URL(`/repos/${path ?? encodeURIComponent(repo)}/issues`, API);
    url.searchParams.set("a", "1");
    return (await fetch(url, { method: "POST", body: "body", signal: AbortSignal.timeout(20_000) })).text();
  },
});

export const fetchPage = tool({
  name: "fetch",
  description: "Get a page three times at once.",
  input: z.object({ url: fetchUrl() }),
  output: z.array(z.string()),
  run: ({ url }) => Promise.all([1, 2, 3].map(async () => (await fetch(url)).text())),
});

/** A test compares this with what Node.js gives. */
export const everyday = tool({
  description: "Use what programs take for granted.",
  async run() {
    const top = path.join(await fs.mkdtemp(path.join(tmpdir(), "t-")), "top");
    const file = path.join(top, "deep", "é.txt");
    const codeOf = (work: () => unknown) =>
      Promise.resolve()
        .then(work)
        .then(
          () => "",
          (error) => error.code,
        );
    mkdirSync(path.dirname(file), { recursive: true });
    writeFileSync(file, "one 😀\n", { mode: 0o600 });
    await appendFile(file, Buffer.from("two\n"));
    const handle = await fs.open(file, "r+");
    await handle.write("ONE", 0);
    const { buffer } = await handle.read(Buffer.alloc(4), 0, 4, 4);
    await handle.close();
    await fs.copyFile(file, `${top}/b`);
    await fs.rename(`${top}/b`, `${top}/c`);
    const streamed = [];
    for await (const chunk of createReadStream(file, "utf8")) streamed.push(chunk);
    const files = [
      readFileSync(`${top}/c`, "utf8"),
      String(buffer),
      streamed.join(""),
      statSync(file).size,
      statSync(file).mode,
      readdirSync(top, { recursive: true }).sort(),
    ];
    const codes = await Promise.all(
      [
        () => readFile(`${top}/no`),
        () => readFile(top),
        () => mkdirSync(top),
        () => fs.rmdir(top),
        () => writeFile(file, "", { flag: "wx" }),
      ].map(codeOf),
    );
    rmSync(path.dirname(top), { recursive: true });
    const order: string[] = [];
    await new Promise((done) => [
      // The gap is wide, since a busy machine can stall between these two lines.
      setTimeout(done, 500),
      setTimeout(() => order.push("timer")),
      queueMicrotask(() => order.push("job")),
    ]);
    const url = new URL("../a b?x=1&x=2#h", "https://bücher.example/one/two/");
    url.searchParams.append("y", "é &");
    return {
      files,
      codes,
      order,
      gone: !existsSync(top),
      paths: [
        path.resolve("/a", "../b"),
        path.relative("/a/b", "/a/c"),
        path.parse("/a/b.tar.gz"),
        path.basename("a\\b"),
      ],
      hashes: ["md5", "sha1", "sha256", "sha512"].map((name) =>
        createHash(name).update("a").update("é").digest("base64url"),
      ),
      mac: createHmac("sha256", "key").update("text").digest("hex"),
      text: [
        Buffer.from("é😀").toString("base64"),
        Buffer.from("w6k", "base64url").toString(),
        new TextDecoder("shift_jis").decode(Uint8Array.of(0x82, 0xa0)),
        btoa("a"),
      ],
      url: [url.href, url.searchParams.getAll("x"), url.origin],
      sorted: ["b", "é", "A", "a10", "a2", "_", "Z"].sort((one, other) =>
        one.localeCompare(other, undefined, { numeric: true }),
      ),
      printed: format("%s %d %o %j", 1, "2", [1], { a: 1 }, new Map([[1, new Set([2])]]), new Date(0)),
      number: (1234567).toLocaleString("en-US"),
      clone: structuredClone({ day: new Date(0) }).day.toISOString(),
      depth: await Promise.resolve()
        .then(function endless(): unknown {
          return [endless()];
        })
        .catch((error) => error.name),
    };
  },
});

export const tokyo = tool({
  description: "Give the time in Tokyo.",
  run: () => new Date().toLocaleString("en-GB", { timeZone: "Asia/Tokyo" }),
});

export const localHour = tool({
  description: "Give an hour in local time.",
  needs: { optional: { env: "TZ" } },
  run: () => new Date(0).getHours(),
});

export const roll = tool({ description: "Give random values.", run: () => [String(Math.random()), randomUUID()] });

export const count = tool({
  description: "Count the calls.",
  input: z.object({ fail: z.boolean().default(false) }),
  needs: { state: "write" },
  run({ fail }) {
    state.set(state.get(0) + 1);
    progress(1, 2, "half");
    log.info("counted");
    if (fail) throw new Error("it went wrong");
    return state.get(0);
  },
});

export const picture = tool({
  description: "Give a picture.",
  input: z.object({ ok: z.boolean().default(true) }),
  run({ ok }) {
    if (!ok) throw new InvalidArguments("ask nicely");
    return ["a dot", new Image(Uint8Array.of(0x89, 0x50, 0x4e, 0x47), "image/png")];
  },
});
