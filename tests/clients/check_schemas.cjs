// Usage: check_schemas.cjs FILE. Prints how many tools it saw, and the objections of OpenAI's SDK.

const { deepStrictEqual } = require("node:assert");
const { readFileSync } = require("node:fs");
const { toStrictJsonSchema } = require("openai/lib/transform");

const tools = JSON.parse(readFileSync(process.argv[2], "utf8"));
const objections = {};
for (const { name, parameters } of tools) {
  try {
    deepStrictEqual(toStrictJsonSchema(structuredClone(parameters)), parameters);
  } catch (error) {
    objections[name] = error.message;
  }
}
console.log(JSON.stringify({ checked: tools.length, objections }));
