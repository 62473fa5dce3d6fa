import assert from "node:assert/strict";
import { test } from "node:test";

import { greet, pageTitle } from "./app.js";

test("greets by name", () => {
  assert.equal(greet("world"), "Hello, world!");
});

test("finds a page's title", async (t) => {
  t.mock.method(globalThis, "fetch", async () => new Response("<title> News </title>"));
  assert.equal(await pageTitle("https://example.com/"), "News");
});
