import assert from "node:assert/strict";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";

import { countWords, greet } from "./app.js";

test("greets by name", async () => {
  assert.equal(await greet({ name: "world" }), "Hello, world!");
});

test("counts across lines", async (t) => {
  const directory = await mkdtemp(join(tmpdir(), "words-"));
  t.after(() => rm(directory, { recursive: true }));
  const path = join(directory, "note.txt");
  await writeFile(path, "one two\nthree\n");
  assert.equal(await countWords({ path }), 3);
});
