//! Turns an OpenAPI description into tools, one for each operation. It does no I/O, so it fetches no reference.
//!
//! The result is a bundle for the client in `plugins/openapi`: what its `describe` says, and a plan for each tool's request.
//! The description is a stranger's, and nothing rests on it being honest. A tool can send only what the operator grants.
//!
//! `document` reads OpenAPI 3.0, 3.1 and Swagger 2 as plain JSON, since no typed model takes all the descriptions in use.
//! `operation` makes a tool out of what `server`, `parameters`, `path`, `body` and `security` each find, and `schema`
//! translates their schemas.

mod body;
mod document;
mod operation;
mod parameters;
mod path;
mod schema;
mod security;
mod server;

use std::collections::HashSet;

use serde::Serialize;
use serde_json::{Map, json};
use toolcell_core::{Error, text};
use toolcell_schema::contract::MAX_TOOLS;
use toolcell_schema::names;
use toolcell_schema::wit::MAX_TOTAL_SCHEMA_BYTES;

use self::document::Operation;
pub use self::document::{Document, MAX_BYTES};
use self::server::Servers;

/// What the person who builds has chosen.
pub struct Choices<'a> {
    /// Replaces the description's server.
    pub server: Option<&'a str>,
    /// Names or tags, with `*`. With none, every operation is taken.
    pub only: &'a [String],
}

/// An operation that cannot be a tool.
#[derive(Serialize)]
pub struct LeftOut {
    pub name: String,
    pub reason: String,
}

pub struct Converted {
    /// What the client's `load` takes.
    pub bundle: String,
    pub left_out: Vec<LeftOut>,
}

pub fn convert(document: &Document, choices: &Choices<'_>) -> Result<Converted, Error> {
    let servers = Servers::new(document, choices.server)?;
    let (operations, mut left_out) = (named(document), Vec::new());
    let is_chosen = |(name, operation): &(String, Operation<'_>), pattern: &String| {
        operation
            .labels()
            .chain([&**name])
            .any(|label| matches(pattern, label))
    };
    if let Some(unused) =
        (choices.only.iter()).find(|it| !operations.iter().any(|one| is_chosen(one, it)))
    {
        let advice = text::suggestion(unused, operations.iter().map(|(name, _)| &**name));
        return Err(Error::new(format!(
            "--only {unused:?} matches no operation's name or tag; {advice}"
        )));
    }
    let (mut tools, mut plans, mut size) = (Vec::new(), Map::new(), 0);
    for one in &operations {
        if !choices.only.is_empty() && !choices.only.iter().any(|pattern| is_chosen(one, pattern)) {
            continue;
        }
        let (name, operation) = (one.0.clone(), &one.1);
        match operation::convert(document, &servers, &name, operation) {
            Ok((tool, plan)) => {
                size += tool.to_string().len() + 1;
                tools.push(tool);
                plans.insert(name, plan);
            }
            Err(error) => left_out.push(LeftOut {
                name,
                reason: text::shorten(&error.to_string(), 300).into(),
            }),
        }
        if tools.len() > MAX_TOOLS || size >= MAX_TOTAL_SCHEMA_BYTES - 100 {
            return Err(Error::new(format!(
                "a plugin has at most {MAX_TOOLS} tools and 4 MiB of schemas; choose operations with --only"
            )));
        }
    }
    if tools.is_empty() {
        return Err(Error::new(match left_out.first() {
            Some(LeftOut { name, reason }) => {
                format!("no operation can be a tool; for {name}, {reason}")
            }
            None => "it describes no operation".into(),
        }));
    }
    let bundle = json!({"description": {"tools": tools}, "plans": plans}).to_string();
    Ok(Converted { bundle, left_out })
}

/// Every operation, with its tool's name. The names do not depend on `--only`.
fn named(document: &Document) -> Vec<(String, Operation<'_>)> {
    let mut taken = HashSet::new();
    let operations = document
        .operations()
        .enumerate()
        .map(|(position, operation)| {
            let mut name = names::tool_name(None, &operation.name());
            while !taken.insert(name.clone()) {
                name = names::tool_name(None, &format!("{name}_{}", position + 1));
            }
            (name, operation)
        });
    operations.collect()
}

/// Whether `pattern`, in which `*` is any text, matches all of `label`, in any case.
fn matches(pattern: &str, label: &str) -> bool {
    let (pattern, label) = (pattern.to_lowercase(), label.to_lowercase());
    let mut parts = pattern.split('*');
    let rest = label.strip_prefix(parts.next().unwrap_or_default());
    let Some(last) = parts.next_back() else {
        return rest == Some("");
    };
    let rest =
        rest.and_then(|rest| parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)));
    rest.is_some_and(|rest| rest.ends_with(last))
}
