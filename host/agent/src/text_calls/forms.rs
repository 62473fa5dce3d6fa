//! The forms in which models print a call. Each reader takes the text at which a call may begin,
//! and gives the call and what follows it.

use serde::de::IgnoredAny;
use serde_json::{Map, Value};
use toolcell_core::json::{self, MAX_VALUES};

use crate::ToolRequest;

/// The markers that go around one call or several. The opening or the closing one may be missing.
const WRAPPERS: [(&str, &str); 15] = [
    ("<tool_call>", "</tool_call>"),
    ("<tool_calls>", "</tool_calls>"),
    ("<TOOLCALL>", "</TOOLCALL>"),
    ("[TOOL_CALLS]", "[/TOOL_CALLS]"),
    ("<function_calls>", "</function_calls>"),
    ("<minimax:tool_call>", "</minimax:tool_call>"),
    ("<seed:tool_call>", "</seed:tool_call>"),
    ("<|python_tag|>", "<|eom_id|>"),
    ("<|tool_call>", "<tool_call|>"),
    ("<|tool_call|>", "<|/tool_call|>"),
    ("<|tool_call_start|>", "<|tool_call_end|>"),
    ("<|tool_calls_section_begin|>", "<|tool_calls_section_end|>"),
    ("<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>"),
    ("<｜DSML｜function_calls>", "</｜DSML｜function_calls>"),
    ("<｜DSML｜tool_calls>", "</｜DSML｜tool_calls>"),
];

type Reader = fn(&str) -> Option<(ToolRequest, &str)>;

/// The forms that begin with a marker of their own, each with the reader of what follows that.
const MARKED: [(&str, Reader); 8] = [
    ("<function=", function_call),
    ("<invoke name=\"", |text| invocation(text, "")),
    ("<｜DSML｜invoke name=\"", |text| {
        invocation(text, "｜DSML｜")
    }),
    ("<|tool_call_begin|>", kimi_call),
    ("<｜tool▁call▁begin｜>", deepseek_call),
    ("<|channel|>commentary to=", harmony_call),
    ("<|start|>assistant to=", harmony_call),
    ("<|start|>assistant<|channel|>commentary to=", harmony_call),
];

/// The forms that are known for calls only inside a wrapper.
const UNMARKED: [Reader; 3] = [keyed_call, mistral_call, gemma_call];

fn inside_wrapper(text: &str) -> Option<&str> {
    let mut openers = WRAPPERS.iter().map(|(opener, _)| opener);
    openers
        .find_map(|opener| text.strip_prefix(opener))
        .map(str::trim_start)
}

/// Whether `text` starts with a marker with which a call can begin.
pub fn has_opener(text: &str) -> bool {
    inside_wrapper(text).is_some() || MARKED.iter().any(|(marker, _)| text.starts_with(marker))
}

/// Whether what follows the opener at the start of `text` looks like a call, and not like prose.
pub fn looks_begun(text: &str) -> bool {
    let body = inside_wrapper(text).unwrap_or(text);
    let after_name = leading_name(body).map_or(body, |(_, rest)| rest);
    after_name.starts_with(['{', '<', '[']) || body.starts_with("call:")
}

/// Reads the calls that follow the opener at the start of `text`.
pub fn read(text: &str) -> Option<(Vec<ToolRequest>, &str)> {
    let body = inside_wrapper(text).unwrap_or(text);
    let (calls, rest) = listed_calls(body).or_else(|| {
        let (call, rest) = (MARKED.iter())
            .find_map(|(marker, read)| read(body.strip_prefix(marker)?))
            .or_else(|| UNMARKED.iter().find_map(|read| read(body)))?;
        Some((vec![call], rest))
    })?;
    let closed = WRAPPERS.iter().find_map(|(_, closer)| after(rest, closer));
    Some((calls, closed.unwrap_or(rest)))
}

/// Reads one or more calls in JSON or in Python, which some models print with no marker at all.
pub fn listed_calls(text: &str) -> Option<(Vec<ToolRequest>, &str)> {
    json_calls(text).or_else(|| python_calls(text))
}

/// What follows `marker`, if that is the first thing in `text` but white space.
fn after<'a>(text: &'a str, marker: &str) -> Option<&'a str> {
    text.trim_start().strip_prefix(marker)
}

/// Arguments that are read one at a time.
#[derive(Default)]
struct Arguments {
    members: Map<String, Value>,
    values: usize,
}

impl Arguments {
    /// Adds an argument, unless there is already one of that name or there are too many values.
    fn add(&mut self, key: &str, value: impl Into<Value>) -> Option<()> {
        let value = value.into();
        self.values += json::values_in(&value);
        (self.values <= MAX_VALUES && self.members.insert(key.into(), value).is_none())
            .then_some(())
    }

    fn request(self, name: &str) -> ToolRequest {
        ToolRequest::new("", name, self.members.into())
    }
}

/// The JSON that `text` starts with, and what follows. None if it has a key twice, which would drop a value.
fn leading_json(text: &str) -> Option<(Value, &str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    let (leading, rest) = text.split_at(values.byte_offset());
    json::check_values(leading.as_bytes(), MAX_VALUES).ok()?;
    Some((toolcell_schema::strict::parse(leading).ok()?, rest))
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

fn leading_name(text: &str) -> Option<(&str, &str)> {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c))?;
    (end > 0).then(|| text.split_at(end))
}

/// `NAME><parameter=KEY>VALUE</parameter></function>`, or with JSON in place of the parameters.
fn function_call(text: &str) -> Option<(ToolRequest, &str)> {
    let (name, rest) = leading_name(text)?;
    let mut rest = rest.strip_prefix('>')?;
    let mut arguments = Arguments::default();
    if let Some((Value::Object(given), tail)) = leading_json(rest) {
        arguments.members = given;
        rest = tail;
    }
    while let Some(parameter) = after(rest, "<parameter=") {
        let (key, tail) = leading_name(parameter)?;
        let (value, tail) = tail.strip_prefix('>')?.split_once("</parameter>")?;
        // The format puts a value on lines of its own.
        let value = value.strip_prefix('\n').unwrap_or(value);
        arguments.add(key, value.strip_suffix('\n').unwrap_or(value))?;
        rest = tail;
    }
    Some((arguments.request(name), after(rest, "</function>")?))
}

/// `NAME<arg_key>KEY</arg_key><arg_value>VALUE</arg_value></tool_call>`
fn keyed_call(text: &str) -> Option<(ToolRequest, &str)> {
    let (name, mut rest) = leading_name(text)?;
    let mut arguments = Arguments::default();
    while let Some(pair) = after(rest, "<arg_key>") {
        let (key, tail) = leading_name(pair)?;
        let value = after(tail.strip_prefix("</arg_key>")?, "<arg_value>")?;
        let (value, tail) = value.split_once("</arg_value>")?;
        arguments.add(key, value)?;
        rest = tail;
    }
    after(rest, "</tool_call>").map(|_| (arguments.request(name), rest))
}

/// `NAME"><parameter name="KEY">VALUE</parameter></invoke>`, with `space` before each tag's name.
fn invocation<'a>(text: &'a str, space: &str) -> Option<(ToolRequest, &'a str)> {
    let (name, rest) = leading_name(text)?;
    let mut rest = rest.strip_prefix("\">")?;
    let mut arguments = Arguments::default();
    let opener = format!("<{space}parameter name=\"");
    let closer = format!("</{space}parameter>");
    while let Some(parameter) = after(rest, &opener) {
        let (key, tail) = leading_name(parameter)?;
        let (attributes, tail) = tail.split_once('>')?;
        let (value, tail) = tail.split_once(&closer)?;
        match attributes {
            "\"" | "\" string=\"true\"" => arguments.add(key, value),
            "\" string=\"false\"" => arguments.add(key, whole_json(value)?),
            _ => None,
        }?;
        rest = tail;
    }
    Some((
        arguments.request(name),
        after(rest, &format!("</{space}invoke>"))?,
    ))
}

fn whole_json(text: &str) -> Option<Value> {
    let (value, rest) = leading_json(text)?;
    rest.trim().is_empty().then_some(value)
}

/// The call of `name` with the JSON object that `text` starts with.
fn with_json<'a>(name: &str, text: &'a str) -> Option<(ToolRequest, &'a str)> {
    let (arguments, rest) = leading_json(text).filter(|(arguments, _)| arguments.is_object())?;
    Some((ToolRequest::new("", name, arguments), rest))
}

/// `functions.NAME:0<|tool_call_argument_begin|>JSON<|tool_call_end|>`
fn kimi_call(text: &str) -> Option<(ToolRequest, &str)> {
    let (name, rest) = leading_name(after(text, "functions.").unwrap_or(text.trim_start()))?;
    let rest = rest
        .strip_prefix(':')?
        .trim_start_matches(|c: char| c.is_ascii_digit());
    let (call, rest) = with_json(name, after(rest, "<|tool_call_argument_begin|>")?)?;
    Some((call, after(rest, "<|tool_call_end|>")?))
}

/// `NAME<｜tool▁sep｜>JSON<｜tool▁call▁end｜>`, or `function<｜tool▁sep｜>NAME` and then fenced JSON.
fn deepseek_call(text: &str) -> Option<(ToolRequest, &str)> {
    let (first, rest) = leading_name(text)?;
    let rest = rest.strip_prefix("<｜tool▁sep｜>")?;
    let (call, rest) = with_json(first, rest).or_else(|| {
        let (name, rest) = leading_name(rest)?;
        let (call, rest) = with_json(name, after(rest, "```json")?)?;
        Some((call, after(rest, "```")?))
    })?;
    Some((call, after(rest, "<｜tool▁call▁end｜>")?))
}

/// `functions.NAME <|constrain|>json<|message|>JSON<|call|>`. A server may keep back the last marker.
fn harmony_call(text: &str) -> Option<(ToolRequest, &str)> {
    let (name, mut rest) = leading_name(text.strip_prefix("functions.")?)?;
    for optional in ["<|channel|>commentary", "<|constrain|>", "json"] {
        rest = after(rest, optional).unwrap_or(rest);
    }
    let (call, rest) = with_json(name, after(rest, "<|message|>")?)?;
    Some((call, after(rest, "<|call|>").unwrap_or(rest)))
}

/// `NAME[CALL_ID]ID[ARGS]JSON`, of which only the name and the JSON are needed.
fn mistral_call(text: &str) -> Option<(ToolRequest, &str)> {
    let (name, mut rest) = leading_name(text)?;
    if let Some(id) = rest.strip_prefix("[CALL_ID]") {
        rest = leading_name(id)?.1;
    }
    with_json(name, rest.strip_prefix("[ARGS]").unwrap_or(rest))
}

/// `call:NAME{KEY:<|"|>TEXT<|"|>}<tool_call|>`, which is JSON but for its keys and quotes.
fn gemma_call(text: &str) -> Option<(ToolRequest, &str)> {
    const QUOTE: &str = "<|\"|>";
    let (name, mut rest) = leading_name(text.strip_prefix("call:")?)?;
    let mut arguments = String::new();
    while !rest.starts_with("<tool_call|>") {
        if let Some(quoted) = rest.strip_prefix(QUOTE) {
            let (string, tail) = quoted.split_once(QUOTE)?;
            arguments += &Value::from(string).to_string();
            rest = tail;
        } else if let Some((word, tail)) = leading_name(rest) {
            let quote = if tail.starts_with(':') { "\"" } else { "" };
            arguments.extend([quote, word, quote]);
            rest = tail;
        } else {
            // Only JSON's punctuation is left, which is one byte a character.
            arguments.push(rest.chars().next().filter(|c| "{}[],:+ \n".contains(*c))?);
            rest = &rest[1..];
        }
    }
    Some((ToolRequest::new("", name, whole_json(&arguments)?), rest))
}

/// `[NAME(KEY=VALUE, …), …]`
fn python_calls(text: &str) -> Option<(Vec<ToolRequest>, &str)> {
    let mut rest = text.strip_prefix('[')?;
    let mut calls = Vec::new();
    let mut values_left = MAX_VALUES;
    loop {
        let (name, tail) = leading_name(rest.trim_start())?;
        let mut arguments = Arguments::default();
        rest = tail.strip_prefix('(')?;
        while let Some((key, tail)) = leading_name(rest.trim_start()) {
            let (value, tail) = python_value(after(tail, "=")?.trim_start())?;
            arguments.add(key, value)?;
            rest = after(tail, ",").unwrap_or(tail);
        }
        values_left = values_left.checked_sub(arguments.values + 1)?;
        calls.push(arguments.request(name));
        rest = after(rest, ")")?;
        match after(rest, ",") {
            Some(tail) => rest = tail,
            None => return Some((calls, after(rest, "]")?)),
        }
    }
}

/// A constant, a string in single quotes that has no escapes, or any value that is also JSON.
fn python_value(text: &str) -> Option<(Value, &str)> {
    if let Some(quoted) = text.strip_prefix('\'') {
        let (string, rest) = quoted.split_once('\'')?;
        return (!string.contains('\\')).then(|| (string.into(), rest));
    }
    match leading_name(text) {
        Some(("True", rest)) => Some((true.into(), rest)),
        Some(("False", rest)) => Some((false.into(), rest)),
        Some(("None", rest)) => Some((Value::Null, rest)),
        Some((word, rest)) => Some((whole_json(word)?, rest)),
        None => leading_json(text),
    }
}
