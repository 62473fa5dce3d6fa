//! Tools in the forms that model providers take.
//!
//! A schema is read into a plain tree (`read`, `form`), written in what a provider allows (`rules`, `write`),
//! and weighed (`limits`). Writing also yields the way back for a model's arguments (`restore`).

mod form;
mod limits;
mod provider;
mod read;
mod restore;
mod rules;
mod unions;
mod words;
mod write;

use std::collections::HashSet;

use serde_json::{Value, json};
use toolcell_core::{Error, Tool};

use self::limits::Tally;
pub use self::provider::Dialect;
use self::restore::Written;
use self::rules::Rules;
use crate::mcp;

/// Tools in one dialect.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Adapted {
    /// The array for a request's `tools` field, ready to send.
    pub tools: Vec<Value>,
    /// The tools that were left out.
    pub withheld: Vec<Withheld>,
}

/// A tool that a dialect cannot express.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Withheld {
    /// The tool's name.
    pub name: String,
    /// Why it was left out.
    pub reason: String,
}

impl Dialect {
    /// Describes the tools in this dialect, and withholds those that it cannot express.
    ///
    /// # Errors
    ///
    /// The tools together are more than the provider takes in one request.
    pub fn adapt(self, tools: &[Tool]) -> Result<Adapted, Error> {
        let Some(rules) = Rules::of(self) else {
            return Ok(Adapted {
                tools: tools.iter().map(mcp::tool).collect(),
                withheld: Vec::new(),
            });
        };
        let mut adapted = Adapted {
            tools: Vec::new(),
            withheld: Vec::new(),
        };
        let mut tallies = Vec::new();
        let mut names = HashSet::new();
        for tool in tools {
            match check_name(&tool.name, &mut names).and_then(|()| self.parameters(tool, rules)) {
                Ok((schema, tally)) => {
                    adapted.tools.push(self.entry(tool, schema));
                    tallies.push(tally);
                }
                Err(error) => {
                    adapted.withheld.push(Withheld {
                        name: tool.name.clone(),
                        reason: error.to_string(),
                    });
                }
            }
        }
        limits::check_request(self, &tallies)?;
        if self == Self::Gemini && !adapted.tools.is_empty() {
            adapted.tools = vec![json!({"functionDeclarations": adapted.tools})];
        }
        Ok(adapted)
    }

    /// Maps the arguments that a model gave for an adapted tool back to the shape of the tool's own schema.
    ///
    /// This checks nothing. What does not fit is left as it came, for the call to refuse.
    #[must_use]
    pub fn restore(self, tool: &Tool, arguments: Value) -> Value {
        match Rules::of(self).map(|rules| rewrite(tool, rules)) {
            Some(Ok(written)) if !written.back.is_same() => written.back.apply(&arguments),
            _ => arguments,
        }
    }

    fn parameters(self, tool: &Tool, rules: Rules) -> Result<(Value, Tally), Error> {
        let schema = rewrite(tool, rules)?.schema;
        let tally = Tally::of(&schema);
        limits::check_tool(self, &tally)?;
        Ok((schema, tally))
    }

    fn entry(self, tool: &Tool, schema: Value) -> Value {
        let mut entry = json!({"name": tool.name, "description": tool.description});
        match self {
            Self::Anthropic | Self::AnthropicStrict => entry["input_schema"] = schema,
            // Gemini refuses an object with no properties.
            Self::Gemini if schema["properties"] == json!({}) => {}
            _ => entry["parameters"] = schema,
        }
        match self {
            Self::AnthropicStrict | Self::OpenAiStrict | Self::OpenAiResponsesStrict => {
                entry["strict"] = true.into();
            }
            // Responses turns strict mode on by default, and the model then fills optional fields
            // with blanks.
            Self::OpenAiResponses => entry["strict"] = false.into(),
            _ => {}
        }
        match self {
            Self::OpenAi | Self::OpenAiStrict => {
                entry = json!({"type": "function", "function": entry})
            }
            Self::OpenAiResponses | Self::OpenAiResponsesStrict => {
                entry["type"] = "function".into()
            }
            _ => {}
        }
        entry
    }
}

fn rewrite(tool: &Tool, rules: Rules) -> Result<Written, Error> {
    Ok(write::arguments(
        &read::arguments(&tool.input_schema)?,
        rules,
    ))
}

fn check_name<'a>(name: &'a str, taken: &mut HashSet<&'a str>) -> Result<(), Error> {
    if !rules::is_identifier(name, "-") {
        return Err(Error::new(
            "its name does not match ^[A-Za-z_][A-Za-z0-9_-]{0,63}$",
        ));
    }
    if !taken.insert(name) {
        return Err(Error::new("an earlier tool has the same name"));
    }
    Ok(())
}
