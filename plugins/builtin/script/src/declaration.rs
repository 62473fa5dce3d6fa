//! Writes a tool and its JSON Schemas as TypeScript, which models read more easily and in fewer tokens.

use std::cell::Cell;

use toolcell_sdk::prelude::*;

/// How deep a type is spelt out. A declaration that comes out too long is written again, with one level less.
const MAX_LEVELS: usize = 6;
const MAX_BYTES: usize = 6_000;
/// References can repeat a schema many times over, so the work is bounded by the schemas that are visited.
const MAX_VISITS: usize = 2_000;
const MAX_TOOL_COMMENT: usize = 1_500;
const MAX_MEMBER_COMMENT: usize = 300;
/// Whatever its schema, a declaration leaves room on the page.
const LONGEST_BYTES: usize = 20_000;

/// One member of `tools`, with its line's end.
pub fn of_tool(tool: &Value) -> String {
    let mut declared = (0..=MAX_LEVELS).rev().map(|levels| {
        let [input, output] = ["input_schema", "output_schema"].map(|key| {
            let writer = Writer {
                root: &tool[key],
                levels,
                visits: Cell::new(0),
            };
            writer.type_of(&tool[key], 0)
        });
        let text = format!(
            "{}  {}(input: {input}): Promise<{output}>;\n",
            comment(&tool["description"], None, MAX_TOOL_COMMENT, "  "),
            tool["name"].as_str().unwrap_or_default()
        );
        (levels, text)
    });
    // The arguments' own names are worth more room than what is below them.
    let fits = |(levels, text): &(usize, String)| match levels {
        0 => true,
        1 => text.len() <= LONGEST_BYTES,
        _ => text.len() <= MAX_BYTES,
    };
    declared.find(fits).unwrap_or_default().1
}

/// A comment on one line, which nothing in its text can end.
fn comment(description: &Value, default: Option<&Value>, most: usize, indent: &str) -> String {
    let words = description.as_str().unwrap_or_default().split_whitespace();
    let mut text = Vec::from_iter(words).join(" ");
    if text.len() > most {
        text.replace_range(text.floor_char_boundary(most).., "…");
    }
    text.extend(default.map(|value| format!(" (default {:.most$})", value.to_string())));
    match text.trim() {
        "" => String::new(),
        text => format!("{indent}/** {} */\n", text.replace("*/", "*\\/")),
    }
}

struct Writer<'a> {
    /// The schema in which references are looked up.
    root: &'a Value,
    levels: usize,
    visits: Cell<usize>,
}

impl Writer<'_> {
    fn type_of(&self, schema: &Value, level: usize) -> String {
        self.alternatives(schema, level, 0).join(" | ")
    }

    /// The members of the union that `schema` is. `steps` counts what was followed without going down a level.
    fn alternatives(&self, schema: &Value, level: usize, steps: usize) -> Vec<String> {
        if self.visits.replace(self.visits.get() + 1) > MAX_VISITS || steps > MAX_LEVELS {
            return vec!["any".into()];
        }
        let of_other = |other| self.alternatives(other, level, steps + 1);
        let referred =
            (schema["$ref"].as_str()).and_then(|it| self.root.pointer(it.strip_prefix('#')?));
        let choices = schema["anyOf"].as_array().or(schema["oneOf"].as_array());
        let has_members = schema["properties"].is_object();
        let mut found = if let Some(referred) = referred {
            of_other(referred)
        } else if let Some(value) = schema.get("const") {
            vec![value.to_string()]
        } else if let Some(values) = schema["enum"].as_array() {
            values.iter().map(Value::to_string).collect()
        } else if let Some(choices) = choices.filter(|_| !has_members) {
            choices.iter().flat_map(of_other).collect()
        } else if let Some(parts) = schema["allOf"].as_array().filter(|_| !has_members) {
            vec![Vec::from_iter(parts.iter().map(|it| grouped(&of_other(it)))).join(" & ")]
        } else if let Some(names) = schema["type"].as_array() {
            let names = names.iter().map(Value::as_str);
            names.map(|name| self.named(name, schema, level)).collect()
        } else {
            let name = schema["type"].as_str().or(has_members.then_some("object"));
            vec![self.named(name, schema, level)]
        };
        found.retain(|it| !it.is_empty());
        found.dedup();
        if found.is_empty() {
            vec!["any".into()]
        } else {
            found
        }
    }

    fn named(&self, name: Option<&str>, schema: &Value, level: usize) -> String {
        match name {
            Some(plain @ ("string" | "number" | "boolean" | "null")) => plain.into(),
            Some("integer") => "number".into(),
            Some("array") if level >= self.levels => "any[]".into(),
            Some("array") => grouped(&self.alternatives(&schema["items"], level + 1, 0)) + "[]",
            Some("object") if level >= self.levels => "object".into(),
            Some("object") => self.object(schema, level),
            _ => "any".into(),
        }
    }

    fn object(&self, schema: &Value, level: usize) -> String {
        let others = &schema["additionalProperties"];
        let Some(members) = schema["properties"].as_object().filter(|it| !it.is_empty()) else {
            return match others {
                Value::Bool(false) => "{}".into(),
                _ => format!("Record<string, {}>", self.type_of(others, level + 1)),
            };
        };
        let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
        let indent = "  ".repeat(level + 2);
        let mut text = String::from("{\n");
        for (name, member) in members {
            let mut types = self.alternatives(member, level + 1, 0);
            let is_required = required.iter().any(|it| it == name);
            if !is_required && types.len() > 1 {
                types.retain(|it| it != "null");
            }
            let mark = if is_required { "" } else { "?" };
            text += &comment(
                &member["description"],
                member.get("default"),
                MAX_MEMBER_COMMENT,
                &indent,
            );
            text += &format!("{indent}{}{mark}: {};\n", key(name), types.join(" | "));
        }
        text + &indent[2..] + "}"
    }
}

/// A type that can stand before `[]`, or beside `&`.
fn grouped(alternatives: &[String]) -> String {
    match alternatives {
        [only] if !only.contains(" & ") => only.clone(),
        several => format!("({})", several.join(" | ")),
    }
}

fn key(name: &str) -> String {
    let is_word = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_word {
        name.to_owned()
    } else {
        json!(name).to_string()
    }
}
