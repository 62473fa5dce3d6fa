//! The built-in plugins.

mod changing;
mod diffs;
mod embedded;
mod fetching;
mod finding;
mod folders;
mod forms;
mod many;
mod names;
mod overwriting;
mod paging;
mod reading;
mod skimming;

use std::sync::Once;

use serde_json::Value;

use crate::support::{Outcome, Project};

const READ: [&str; 2] = ["--allow-read", "."];
const WRITE: [&str; 2] = ["--allow-write", "."];
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0";
const PNG_IN_BASE64: &str = "iVBORw0KGgoA";

/// A project, with both plugins in the shared cache so that the tests do not each compile them.
fn project() -> Project {
    static COMPILED: Once = Once::new();
    COMPILED.call_once(|| {
        Project::new()
            .run(&[
                "tool:list",
                "--plugin",
                "builtin:files",
                "--plugin",
                "builtin:fetch",
            ])
            .success();
    });
    Project::new()
}

#[track_caller]
fn files(project: &Project, grants: &[&str], tool: &str, arguments: Value) -> Outcome {
    project.call_with(
        tool,
        arguments,
        &[&["--plugin", "builtin:files"], grants].concat(),
    )
}

/// Writes the digest in a "Continue" note as `D`.
#[track_caller]
fn any_digest(text: String) -> String {
    let (before, rest) = text.split_once("digest=").expect("a digest");
    format!(
        "{before}digest=D{}",
        rest.trim_start_matches(char::is_alphanumeric)
    )
}

/// Expects a text result that met no refusal on its way.
#[track_caller]
fn text(outcome: Outcome) -> String {
    let output = match outcome.json["content"].as_array().map(Vec::as_slice) {
        Some([part]) => part["text"].clone(),
        _ => outcome.ok(),
    };
    assert_eq!(outcome.json["denials"], serde_json::json!([]));
    output
        .as_str()
        .unwrap_or_else(|| panic!("not text: {:#}", outcome.json))
        .into()
}
