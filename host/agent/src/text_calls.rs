//! Finds calls that a model printed as text, where its server should have made native ones.
//!
//! This module only reads text. `reply` decides whether such a call is refused or run.

use std::ops::Range;

use serde::de::IgnoredAny;
use serde_json::{Map, Value};
use toolcell_core::json::{self, MAX_VALUES};

use crate::ToolRequest;

const OPENERS: [&str; 3] = ["<tool_call>", "<function=", "[TOOL_CALLS]"];
/// How many openers may begin no call. The attempt to read each can search the whole text.
const MAX_FALSE_STARTS: usize = 100;

/// Calls that were printed in one text.
#[derive(Debug, Default)]
pub struct Printed {
    pub calls: Vec<ToolRequest>,
    /// The text with the calls taken out.
    pub rest: String,
    /// Whether something began as a call and could not be read, or is quoted as code.
    pub is_doubtful: bool,
}

impl Printed {
    pub fn is_empty(&self) -> bool {
        self.calls.is_empty() && !self.is_doubtful
    }
}

/// What follows the reasoning that some servers leave in the text.
pub fn after_thinking(text: &str) -> &str {
    text.rsplit_once("</think>")
        .map_or(text, |(_, answer)| answer)
}

/// Finds the calls in `text`. A tag that prose only mentions is not a call. Bare JSON and quoted
/// code count only if `is_offered` knows the tool that they name.
pub fn find(text: &str, is_offered: impl Fn(&str) -> bool) -> Printed {
    let bare = text.trim().trim_start_matches("```json").trim_matches('`');
    if let Some((calls, _)) = json_calls(bare)
        .filter(|(calls, rest)| rest.trim().is_empty() && is_offered(&calls[0].name))
    {
        return Printed {
            calls,
            ..Printed::default()
        };
    }
    let mut printed = Printed::default();
    let mut kept_from = 0;
    let mut at = 0;
    let mut backticks = 0;
    let mut false_starts = 0;
    let mut values = 0;
    while let Some(offset) = text[at..].find(['<', '[', '`']) {
        at += offset;
        let here = &text[at..];
        backticks += usize::from(here.starts_with('`'));
        if !OPENERS.iter().any(|opener| here.starts_with(opener)) {
            at += 1;
            continue;
        }
        let is_code = backticks % 2 == 1;
        match read(text, at) {
            Some((calls, span)) if is_code => {
                printed.is_doubtful |= calls.iter().any(|call| is_offered(&call.name));
                at = span.end;
            }
            Some((calls, span)) => {
                values += values_in(&calls);
                if values > MAX_VALUES {
                    printed.is_doubtful = true;
                    break;
                }
                printed.rest += &text[kept_from..span.start];
                printed.calls.extend(calls);
                kept_from = span.end;
                at = span.end;
            }
            None => {
                let starts_line = text[..at]
                    .trim_end_matches([' ', '\t'])
                    .chars()
                    .next_back()
                    .is_none_or(|c| c == '\n');
                let after = here.trim_start_matches("<tool_call>").trim_start();
                false_starts += 1;
                if false_starts > MAX_FALSE_STARTS
                    || (!is_code && (starts_line || after.starts_with(['{', '<', '['])))
                {
                    printed.is_doubtful = true;
                    break;
                }
                at += 1;
            }
        }
    }
    printed.rest += &text[kept_from..];
    printed
}

fn read(text: &str, start: usize) -> Option<(Vec<ToolRequest>, Range<usize>)> {
    let here = &text[start..];
    let body = here
        .strip_prefix("<tool_call>")
        .or(here.strip_prefix("[TOOL_CALLS]"))
        .unwrap_or(here)
        .trim_start();
    let one = |(call, rest)| (vec![call], rest);
    let (calls, rest) = json_calls(body)
        .or_else(|| function_call(body).map(one))
        .or_else(|| keyed_call(body).map(one))?;
    let rest = rest
        .trim_start()
        .strip_prefix("</tool_call>")
        .unwrap_or(rest);
    Some((calls, start..text.len() - rest.len()))
}

/// The JSON that `text` starts with, and what follows. None if it has a key twice, which would drop a value.
fn leading_json(text: &str) -> Option<(Value, &str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    let (leading, rest) = text.split_at(values.byte_offset());
    json::check_values(leading.as_bytes(), MAX_VALUES).ok()?;
    Some((toolcell_schema::strict::parse(leading).ok()?, rest))
}

/// How many values the arguments of `calls` hold together.
fn values_in(calls: &[ToolRequest]) -> usize {
    calls
        .iter()
        .map(|call| json::values_in(&call.arguments))
        .sum()
}

/// Reads `{"name": …, "arguments": …}`, or a list of such objects.
fn json_calls(text: &str) -> Option<(Vec<ToolRequest>, &str)> {
    let (value, rest) = leading_json(text)?;
    let mut values_left = MAX_VALUES;
    let call = |call: &Value| {
        let name = call["name"].as_str()?;
        let request = match call.get("arguments").or(call.get("parameters"))? {
            Value::String(json) => ToolRequest::from_json("", name, json),
            arguments => ToolRequest::new("", name, arguments.clone()),
        };
        values_left = values_left.checked_sub(json::values_in(&request.arguments))?;
        Some(request)
    };
    let calls = value
        .as_array()
        .map_or(std::slice::from_ref(&value), Vec::as_slice);
    Some((
        calls
            .iter()
            .map(call)
            .collect::<Option<Vec<_>>>()
            .filter(|calls| !calls.is_empty())?,
        rest,
    ))
}

/// Adds an argument, unless there is already one of that name.
fn add(arguments: &mut Map<String, Value>, key: &str, value: &str) -> Option<()> {
    arguments
        .insert(key.into(), value.into())
        .is_none()
        .then_some(())
}

fn leading_name(text: &str) -> Option<(&str, &str)> {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c))?;
    (end > 0).then(|| text.split_at(end))
}

/// `<function=NAME><parameter=KEY>VALUE</parameter></function>`, or with JSON in place of the parameters.
fn function_call(text: &str) -> Option<(ToolRequest, &str)> {
    let (name, rest) = leading_name(text.strip_prefix("<function=")?)?;
    let mut rest = rest.strip_prefix('>')?;
    let mut arguments = Map::new();
    if let Some((Value::Object(given), after)) = leading_json(rest) {
        arguments = given;
        rest = after;
    }
    while let Some(parameter) = rest.trim_start().strip_prefix("<parameter=") {
        let (key, after) = leading_name(parameter)?;
        let (value, after) = after.strip_prefix('>')?.split_once("</parameter>")?;
        // The format puts a value on lines of its own.
        let value = value.strip_prefix('\n').unwrap_or(value);
        add(
            &mut arguments,
            key,
            value.strip_suffix('\n').unwrap_or(value),
        )?;
        rest = after;
    }
    Some((
        ToolRequest::new("", name, arguments.into()),
        rest.trim_start().strip_prefix("</function>")?,
    ))
}

/// `NAME<arg_key>KEY</arg_key><arg_value>VALUE</arg_value></tool_call>`
fn keyed_call(text: &str) -> Option<(ToolRequest, &str)> {
    let (name, mut rest) = leading_name(text)?;
    let mut arguments = Map::new();
    while let Some(pair) = rest.trim_start().strip_prefix("<arg_key>") {
        let (key, after) = leading_name(pair)?;
        let value = after
            .strip_prefix("</arg_key>")?
            .trim_start()
            .strip_prefix("<arg_value>")?;
        let (value, after) = value.split_once("</arg_value>")?;
        add(&mut arguments, key, value)?;
        rest = after;
    }
    rest.trim_start()
        .starts_with("</tool_call>")
        .then(|| (ToolRequest::new("", name, arguments.into()), rest))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn found(text: &str) -> Printed {
        find(text, |name| name == "f")
    }

    #[test]
    fn each_format_gives_the_same_call() {
        for call in [
            r#"<tool_call>{"name":"f","arguments":{"p":"v"}}</tool_call>"#,
            r#"[TOOL_CALLS] [{"name":"f","arguments":"{\"p\":\"v\"}"}]"#,
            "<function=f>\n<parameter=p>\nv\n</parameter>\n</function>\n</tool_call>",
            r#"<tool_call><function=f>{"p":"v"}</function></tool_call>"#,
            "<tool_call>f<arg_key>p</arg_key><arg_value>v</arg_value></tool_call>",
        ] {
            let printed = found(&format!("Just a moment. {call}"));
            assert_eq!(
                printed.calls,
                [ToolRequest::new("", "f", json!({"p": "v"}))],
                "{call}"
            );
            assert_eq!(
                (&*printed.rest, printed.is_doubtful),
                ("Just a moment. ", false),
                "{call}"
            );
        }
        assert_eq!(
            found("```json\n{\"name\": \"f\", \"parameters\": {}}\n```")
                .calls
                .len(),
            1
        );
    }

    #[test]
    fn a_call_that_gives_an_argument_twice_is_not_run() {
        for call in [
            r#"<tool_call>{"name":"f","arguments":{"p":0,"KEY":""}}</tool_call>"#,
            r#"<function=f>{"p":0,"KEY":""}</function>"#,
            "<function=f><parameter=p>0</parameter><parameter=KEY>1</parameter></function>",
            "<tool_call>f<arg_key>p</arg_key><arg_value></arg_value><arg_key>KEY</arg_key><arg_value></arg_value></tool_call>",
        ] {
            let twice = found(&call.replace("KEY", "p"));
            assert!(twice.is_doubtful && twice.calls.is_empty(), "{call}");
            assert_eq!(found(&call.replace("KEY", "q")).calls.len(), 1, "{call}");
        }
    }

    #[test]
    fn the_search_gives_up_after_many_openers_that_begin_no_call() {
        let quoted = |count| found(&format!("`{}`", "<function=f><parameter=p>".repeat(count)));
        assert!(quoted(MAX_FALSE_STARTS).is_empty());
        assert!(quoted(MAX_FALSE_STARTS + 1).is_doubtful);
    }

    #[test]
    fn prose_is_no_call_and_half_a_call_is_no_answer() {
        for prose in [
            "Use a <tool_call> tag, é [1].",
            "`<function=g></function>`",
            r#"{"name":"Ada","arguments":1}"#,
        ] {
            assert!(found(prose).is_empty(), "{prose}");
        }
        for doubtful in [
            r#"<tool_call>{"name":"f","argu"#,
            "So: <function=f><parameter=p>v",
            "It says `<function=f></function>`",
        ] {
            let printed = found(doubtful);
            assert!(
                printed.is_doubtful && printed.calls.is_empty(),
                "{doubtful}"
            );
        }
    }
}
