//! Each tool, with its sandbox, its arguments and what it can reach.

use std::path::Path;

use askama::Template;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use serde_json::Value;
use toolcell_core::{Tool, text};
use toolcell_manage::show::{self, PluginSummary, ToolAuthority};

use crate::screen::{Frame, Page};

const MAX_SHORT_BYTES: usize = 100;

#[derive(Template)]
#[template(path = "tools.html")]
struct Tools {
    frame: Frame,
    problems: Vec<String>,
    plugins: Vec<(PluginSummary, Vec<Card>)>,
}

struct Card {
    name: String,
    description: String,
    arguments: Vec<Argument>,
    reach: Vec<(&'static str, String)>,
    /// The start of `reach`, for the line that is shown before the card is opened.
    in_short: String,
}

struct Argument {
    name: String,
    kind: String,
    is_required: bool,
    description: String,
}

pub async fn show(State(page): State<Page>) -> Response {
    let problems = page.project.snapshot().await.problems();
    let tools = |page: &Page| {
        let with_cards = |plugin: PluginSummary| {
            let explained = plugin
                .tools
                .iter()
                .filter_map(|name| show::explain(&page.project, name).ok());
            let cards =
                explained.filter_map(|(tool, authority)| Some(card(page.root(), tool, authority?)));
            let cards = cards.collect();
            (plugin, cards)
        };
        Ok(Tools {
            frame: page.frame("tools"),
            problems,
            plugins: show::plugins(&page.project)
                .into_iter()
                .map(with_cards)
                .collect(),
        })
    };
    page.show(StatusCode::INTERNAL_SERVER_ERROR, tools).await
}

fn card(root: &Path, tool: Tool, authority: ToolAuthority) -> Card {
    let schema = &tool.input_schema;
    let argument = |(name, property): (&String, &Value)| Argument {
        name: name.clone(),
        kind: kind_of(property),
        is_required: (schema["required"].as_array())
            .is_some_and(|all| all.iter().any(|it| it == name)),
        description: property["description"]
            .as_str()
            .unwrap_or_default()
            .replace('\n', " "),
    };
    let reach = authority.reach(root);
    let granted = reach.iter().filter(|(label, _)| *label != "bound");
    let granted = Vec::from_iter(granted.map(|(label, entry)| format!("{label} {entry}")));
    Card {
        in_short: text::shorten(&granted.join("; "), MAX_SHORT_BYTES).into_owned(),
        arguments: schema["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .map(argument)
            .collect(),
        reach,
        name: tool.name,
        description: tool.description,
    }
}

/// The values that an argument may have, or else its types.
fn kind_of(property: &Value) -> String {
    let kinds = match property.get("enum").unwrap_or(&property["type"]) {
        Value::Array(several) => &several[..],
        one => std::slice::from_ref(one),
    };
    let names = kinds.iter().filter_map(Value::as_str);
    Vec::from_iter(names.filter(|name| *name != "null")).join(" or ")
}
