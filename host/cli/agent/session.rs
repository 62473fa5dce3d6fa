//! Starts a conversation, or takes up a saved one.

use std::collections::HashMap;
use std::path::Path;

use toolcell::agent::Conversation;
use toolcell::{Error, Tool};
use toolcell_core::text;

use crate::print;

pub fn open(
    path: Option<&Path>,
    system: Option<String>,
    tools: &[Tool],
) -> Result<Conversation, Error> {
    let is_given = system.is_some();
    let system = system.filter(|system| !system.trim().is_empty());
    let Some((path, saved)) = path.zip(path.map(Conversation::load).transpose()?.flatten()) else {
        if tools.is_empty() {
            print::warning(
                "there are no tools: add a plugin to toolcell.toml, or pass --plugin SOURCE",
            );
        }
        return Ok(Conversation::new(system, tools));
    };
    if is_given && system.as_deref() != saved.system() {
        return Err(Error::new(format!(
            "{} began with other instructions, which cannot change: leave out --system, or name another file",
            path.display()
        )));
    }
    let differences = differences(saved.tools(), tools).join(", ");
    if !differences.is_empty() {
        print::warning(format_args!(
            "the tools have changed since {} began ({}), and the model is still offered the old list; \
             name another file to offer the new one",
            path.display(),
            text::one_line(&text::shorten(&differences, 300)),
        ));
    }
    Ok(saved)
}

/// How the `live` tools differ from the `saved` ones. Only what a model is shown counts.
fn differences(saved: &[Tool], live: &[Tool]) -> Vec<String> {
    let mut unmatched: HashMap<_, _> = live.iter().map(|tool| (&tool.name, tool)).collect();
    let mut differences = Vec::new();
    for old in saved {
        match unmatched.remove(&old.name) {
            None => differences.push(format!("`{}` is gone", old.name)),
            Some(new)
                if new.description != old.description || new.input_schema != old.input_schema =>
            {
                differences.push(format!("`{}` differs", old.name));
            }
            Some(_) => {}
        }
    }
    let added = live
        .iter()
        .filter(|tool| unmatched.contains_key(&tool.name));
    differences.extend(added.map(|tool| format!("`{}` is new", tool.name)));
    differences
}
