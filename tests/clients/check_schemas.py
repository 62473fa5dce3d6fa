"""Usage: check_schemas.py anthropic|gemini FILE. Prints how many tools it saw, and the SDK's objections."""

import json
import sys


def without_types_of_enums(schema):
    """Anthropic's transformer leaves out a `type` that the listed values imply."""
    copy = {keyword: value for keyword, value in schema.items() if keyword != "type" or "enum" not in schema}
    if "properties" in copy:
        copy["properties"] = {key: without_types_of_enums(one) for key, one in copy["properties"].items()}
    if "items" in copy:
        copy["items"] = without_types_of_enums(copy["items"])
    if "anyOf" in copy:
        copy["anyOf"] = [without_types_of_enums(one) for one in copy["anyOf"]]
    return copy


def check_anthropic(tool):
    from anthropic import transform_schema

    transformed = transform_schema(tool["input_schema"])
    if transformed != without_types_of_enums(tool["input_schema"]):
        raise ValueError(f"the SDK would change the schema to {transformed}")


def check_gemini(tool):
    from google.genai.types import FunctionDeclaration

    FunctionDeclaration.model_validate(tool)


check = {"anthropic": check_anthropic, "gemini": check_gemini}[sys.argv[1]]
with open(sys.argv[2], encoding="utf-8") as file:
    tools = json.load(file)
objections = {}
for tool in tools:
    try:
        check(tool)
    except (ValueError, TypeError) as error:
        objections[tool["name"]] = str(error)
print(json.dumps({"checked": len(tools), "objections": objections}))
