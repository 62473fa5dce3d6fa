//! Checks the limits that providers set on one tool and on one request, so that passing one is
//! reported here and does not fail the request.

use serde_json::Value;
use toolcell_core::Error;

use super::provider::Dialect;
use crate::keywords::{entries, members};

/// What providers count in a schema.
#[derive(Default)]
pub(super) struct Tally {
    properties: usize,
    optional: usize,
    unions: usize,
    enum_values: usize,
    characters: usize,
    levels: usize,
}

impl Tally {
    pub fn of(schema: &Value) -> Self {
        let mut tally = Self::default();
        tally.add(schema, 0);
        tally
    }

    fn add(&mut self, schema: &Value, above: usize) {
        let level = above + usize::from(schema["type"] == "object" || schema["type"] == "array");
        self.levels = self.levels.max(level);
        let properties = entries(schema, "properties").count();
        self.properties += properties;
        self.optional += properties.saturating_sub(members(schema, "required").len());
        self.unions += usize::from(schema.get("anyOf").is_some());
        self.enum_values += members(schema, "enum").len();
        let keys = entries(schema, "properties").map(|(key, _)| key.as_str());
        let words = keys.chain(members(schema, "enum").iter().filter_map(Value::as_str));
        self.characters += words.map(|word| word.chars().count()).sum::<usize>();
        let parts = entries(schema, "properties").map(|(_, part)| part);
        for part in parts
            .chain(schema.get("items"))
            .chain(members(schema, "anyOf"))
        {
            self.add(part, level);
        }
    }
}

/// A limit: the name of what is counted, how to count it, and the most that there may be.
type Limit = (&'static str, fn(&Tally) -> usize, usize);

const OPENAI_STRICT_TOOL: &[Limit] = &[
    ("properties", |tally| tally.properties, 5000),
    ("levels of nesting", |tally| tally.levels, 10),
    ("enum values", |tally| tally.enum_values, 1000),
    (
        "characters of keys and enum values",
        |tally| tally.characters,
        120_000,
    ),
];
const ANTHROPIC_STRICT_REQUEST: &[Limit] = &[
    ("tools", |_| 1, 20),
    ("optional parameters", |tally| tally.optional, 24),
    ("parameters with a union type", |tally| tally.unions, 16),
];

pub(super) fn check_tool(dialect: Dialect, tally: &Tally) -> Result<(), Error> {
    let limits = match dialect {
        Dialect::OpenAiStrict | Dialect::OpenAiResponsesStrict => OPENAI_STRICT_TOOL,
        Dialect::AnthropicStrict => ANTHROPIC_STRICT_REQUEST,
        _ => &[],
    };
    let Some((what, count, most)) = first_exceeded(limits, std::slice::from_ref(tally)) else {
        return Ok(());
    };
    Err(Error::new(format!(
        "its schema has {count} {what}, and strict mode takes at most {most}; it works without strict mode"
    )))
}

pub(super) fn check_request(dialect: Dialect, tallies: &[Tally]) -> Result<(), Error> {
    let (provider, limits): (_, &[Limit]) = match dialect {
        Dialect::AnthropicStrict => ("Anthropic's strict mode", ANTHROPIC_STRICT_REQUEST),
        Dialect::OpenAi | Dialect::OpenAiStrict => {
            ("OpenAI Chat Completions", &[("tools", |_| 1, 128)])
        }
        Dialect::Gemini => ("Gemini", &[("tools", |_| 1, 512)]),
        _ => return Ok(()),
    };
    let Some((what, count, most)) = first_exceeded(limits, tallies) else {
        return Ok(());
    };
    Err(Error::new(format!(
        "there are {count} {what}, and {provider} takes at most {most} in a request; \
         offer fewer tools with `only = [\"…\"]` in a plugin's table in toolcell.toml"
    )))
}

fn first_exceeded(limits: &[Limit], tallies: &[Tally]) -> Option<(&'static str, usize, usize)> {
    let mut counted = limits
        .iter()
        .map(|(what, count, most)| (*what, tallies.iter().map(count).sum(), *most));
    counted.find(|(_, count, most)| count > most)
}
