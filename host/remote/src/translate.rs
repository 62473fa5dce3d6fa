//! Turns a server's tools and results into toolcell's. Nothing backs its hints, so they only propose labels.

use rmcp::model::{CallToolResult, ContentBlock, ServerResult};
use serde_json::{Value, json};
use toolcell_core::{Content, Effect, ErrorKind, Output, ToolError, text};
use toolcell_schema::contract::{Described, check_content};
use toolcell_schema::names;
use toolcell_schema::wit::MAX_DESCRIPTION_BYTES;

use crate::errand::Failure;

pub const GIVES_NOTHING: &str = "toolcell gives a server no sampling, elicitation or roots";

/// A tool as the lock file has it, which is also how a model sees it.
pub fn tool(tool: Value) -> Described {
    let own_name = tool["name"].as_str().unwrap_or_default();
    let name = names::made_valid(own_name);
    let description = text::multi_line(tool["description"].as_str().unwrap_or_default());
    Described {
        server_name: (name != own_name).then(|| text::one_line(own_name).into_owned()),
        description: text::shorten(&description, MAX_DESCRIPTION_BYTES).into(),
        input_schema: tool["inputSchema"].clone(),
        output_schema: Some(tool["outputSchema"].clone()).filter(|it| !it.is_null()),
        effect: hinted_effect(&tool["annotations"]),
        name,
        ..Described::default()
    }
}

fn hinted_effect(hints: &Value) -> Option<Effect> {
    match (
        hints["readOnlyHint"].as_bool(),
        hints["destructiveHint"].as_bool(),
    ) {
        (Some(true), _) => Some(Effect::Read),
        (_, Some(false)) => Some(Effect::Write),
        (_, Some(true)) => Some(Effect::Destroy),
        _ => None,
    }
}

pub fn result(answer: ServerResult, tool: &Described) -> Result<Output, ToolError> {
    match answer {
        ServerResult::CallToolResult(result) => output(result, tool),
        ServerResult::InputRequiredResult(_) => Err(ToolError::new(
            ErrorKind::Denied,
            format!("the tool asked for more input, and {GIVES_NOTHING}"),
        )),
        _ => Err(Failure::junk("it is no tool's result").of_call()),
    }
}

fn output(result: CallToolResult, tool: &Described) -> Result<Output, ToolError> {
    let is_error = result.is_error == Some(true);
    if let Some(value) = result.structured_content
        && !is_error
        && (tool.output_schema.is_some() || result.content.is_empty())
    {
        return Ok(Output::Json(value));
    }
    let parts: Result<Vec<_>, _> = result.content.into_iter().map(content).collect();
    let mut parts = parts?;
    if is_error {
        let texts = parts.iter().filter_map(|part| match part {
            Content::Text { text } => Some(text.as_str()),
            _ => None,
        });
        return Err(match Vec::from_iter(texts).join("\n").as_str() {
            "" => ToolError::failed("the tool failed, and the server gave no reason"),
            reason => ToolError::failed(reason),
        });
    }
    Ok(match &mut parts[..] {
        [] => Output::Json("".into()),
        [Content::Text { text }] => Output::Json(std::mem::take(text).into()),
        _ => Output::Content(parts),
    })
}

fn content(part: ContentBlock) -> Result<Content, ToolError> {
    let part = match part {
        ContentBlock::Text(part) => Content::Text { text: part.text },
        // toolcell serves no resources, so a link is only something to read.
        ContentBlock::ResourceLink(_) => Content::Text {
            text: json!(part).to_string(),
        },
        other => serde_json::from_value(json!(other)).map_err(|it| Failure::junk(it).of_call())?,
    };
    check_content(&part)?;
    Ok(part)
}
