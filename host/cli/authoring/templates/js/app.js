import { readFile } from "node:fs/promises";
import { readPath, tool } from "toolcell";
import { z } from "zod";

export const greet = tool({
  description: "Greet someone by name.",
  input: z.object({ name: z.string() }),
  run: ({ name }) => `Hello, ${name}!`,
});

export const countWords = tool({
  description: "Count the words in a file.",
  // The call can read this one file, and no other.
  input: z.object({ path: readPath() }),
  run: async ({ path }) => (await readFile(path, "utf8")).match(/\S+/g)?.length ?? 0,
});
