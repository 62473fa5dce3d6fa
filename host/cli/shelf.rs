//! The list of built-in plugins, which `plugin:list --builtin` and `init` show.

use serde_json::{Value, json};
use toolcell_project::{BUILTINS, Builtin};

fn add_command(builtin: &Builtin) -> String {
    let Builtin {
        name, usual_grants, ..
    } = builtin;
    format!("toolcell plugin:add builtin:{name} {usual_grants}")
        .trim_end()
        .into()
}

/// For each, what it is for, and below that the command that adds it.
pub fn lines() -> impl Iterator<Item = String> {
    BUILTINS.iter().flat_map(|builtin| {
        let Builtin { name, purpose, .. } = builtin;
        [
            format!("builtin:{name:10} {purpose}"),
            format!("  {}", add_command(builtin)),
        ]
    })
}

pub fn json() -> Value {
    let entry = |it: &Builtin| json!({"name": it.name, "source": format!("builtin:{}", it.name), "description": it.purpose, "add": add_command(it)});
    BUILTINS.iter().map(entry).collect()
}
