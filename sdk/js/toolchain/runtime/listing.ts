// Turns a tool's definition into its entry in the plugin's description: its schemas and its needs.
import type { z } from "zod";

import type * as PublicSdk from "../../index.js";

export type AnyTool = PublicSdk.Tool;
type Schema = Record<string, any>;
type Need = Record<string, unknown>;

/** What `readPath`, `writePath` and `fetchUrl` put in a schema. */
const MARK = "x-toolcell-need";
const CAPABILITIES = ["read", "write", "http", "env", "secret", "state"];
const KEYS = ["name", "description", "input", "output", "needs", "largestResult", "run"];

function checkKeys(given: object, known: string[]): void {
  const unknown = Object.keys(given).find((key) => !known.includes(key));
  if (unknown) throw new Error(`\`${unknown}\` is not one of the keys ${known.join(", ")}`);
}

function declared(reaches: PublicSdk.Reaches = {}, flags: Need = {}): Need[] {
  checkKeys(reaches, CAPABILITIES);
  return Object.entries(reaches).flatMap(([capability, targets]) =>
    [targets ?? []].flat().map((target: string | PublicSdk.Secret) => {
      if (typeof target === "string") return { capability, target, ...flags };
      checkKeys(target, ["name", "sendTo", "header", "query", "format"]);
      const { name, sendTo, ...delivery } = target;
      return { capability, target: name, send_to: sendTo, ...delivery, ...flags };
    }),
  );
}

/** Takes the marks out of `schema`, and gives the need for each. `path` is the argument and its fields. */
function bound(schema: Schema, path: string[], isOptional: boolean): Need[] {
  const capability = schema[MARK];
  delete schema[MARK];
  if (capability && path.length > 2)
    throw new Error(`${path.join(".")} lies too deep to bind a call; make it an argument, or a field of one`);
  const hasDefault = path.length === 1 && "default" in schema;
  const fields = Object.entries<Schema>(schema.properties ?? {});
  return [
    ...(capability ? [{ capability, target: `{${path.join(".")}}`, optional: isOptional && !hasDefault }] : []),
    ...[schema.items ?? [], schema.anyOf ?? [], schema.oneOf ?? []].flat().flatMap((inner) => bound(inner, path, true)),
    ...fields.flatMap(([name, field]) => bound(field, [...path, name], isOptional || !schema.required?.includes(name))),
  ];
}

function jsonSchema(type: z.ZodType | undefined, side: "input" | "output"): Schema {
  const converter = type?.["~standard"]?.jsonSchema;
  if (!converter) throw new Error(`its \`${side}\` must be a schema of zod 4.2 or later`);
  const { $schema: _, ...schema } = converter[side]({ target: "draft-2020-12" });
  return schema;
}

export function listing(name: string, { definition }: AnyTool): object {
  try {
    checkKeys(definition, KEYS);
    const { description, input, output, largestResult, needs: { optional, each, ...required } = {} } = definition;
    if (!description || !definition.run) throw new Error("it needs a `description` and a `run`");
    const inputSchema: Schema = { additionalProperties: false, ...jsonSchema(input, "input") };
    if (inputSchema.type !== "object") throw new Error("its `input` must be a z.object");
    const needs = [
      ...bound(inputSchema, [], false),
      ...declared(required),
      ...declared(optional, { optional: true }),
      ...declared(each, { each: true }),
    ];
    if (JSON.stringify(inputSchema).includes(MARK))
      throw new Error("a path or a URL binds a call only as an argument, a field of one, or a list of either");
    const outputSchema = output && jsonSchema(output, "output");
    return {
      name,
      description,
      input_schema: inputSchema,
      output_schema: outputSchema,
      largest_result: largestResult,
      needs,
    };
  } catch (error) {
    throw new Error(`the tool ${name}: ${(error as Error).message}`);
  }
}
