//! Writes grants into a plugin's table in the form that a person would: relative to the project, and each once.

use std::path::Path;

use toolcell_config::edit::PluginEditor;
use toolcell_core::Error;
use toolcell_policy::{
    Access, Delivery, HISTORY_WARNING, HttpRule, PluginConfig, SecretConfig, ToolPattern,
    holds_history,
};
use toolcell_project::{Location, grant};

/// A real path as it is best written and read: relative if it is in the project.
pub fn project_path(root: &Path, path: &Path) -> String {
    match path.strip_prefix(root) {
        Ok(inside) if inside == Path::new("") => ".".into(),
        Ok(inside) if inside.starts_with("~") => format!("./{}", inside.display()),
        Ok(inside) => inside.display().to_string(),
        Err(_) => path.display().to_string(),
    }
}

/// `path` as the file should have it. A link keeps its own name, since a grant of its target alone
/// would not let a tool follow it.
pub(crate) fn portable(location: &Location, path: &str) -> String {
    let found = location.locate(path, Access::Read);
    // Only its protected name opens a protected place.
    let lifts = grant::path_entry(location, Access::Write, path)
        .lifts
        .filter(|name| *name != found.real);
    project_path(&location.root, &found.link.or(lifts).unwrap_or(found.real))
}

/// Writes the grants of `change` that the table lacks, and returns a line for each grant.
pub(crate) fn add(
    location: &Location,
    editor: &mut PluginEditor,
    current: &PluginConfig,
    change: &PluginConfig,
) -> Result<Vec<String>, Error> {
    let paths = |paths: &[String]| {
        paths
            .iter()
            .map(|path| portable(location, path))
            .collect::<Vec<_>>()
    };
    let rules = |rules: &[HttpRule]| rules.iter().map(HttpRule::to_string).collect::<Vec<_>>();
    let tools = |patterns: &[ToolPattern]| {
        patterns
            .iter()
            .map(ToolPattern::to_string)
            .collect::<Vec<_>>()
    };
    let mut lines = Vec::new();
    for (key, mut present, wanted) in [
        ("read", paths(&current.read), paths(&change.read)),
        ("write", paths(&current.write), paths(&change.write)),
        ("http", rules(&current.http), rules(&change.http)),
        ("calls", tools(&current.calls), tools(&change.calls)),
        (
            "pass-env",
            current.pass_env.clone(),
            change.pass_env.clone(),
        ),
    ] {
        for entry in wanted {
            if !present.contains(&entry) {
                editor.add(key, &entry)?;
            }
            lines.push(match remark(location, current, key, &entry) {
                Some(remark) => format!("{key} {entry} ({remark})"),
                None => format!("{key} {entry}"),
            });
            present.push(entry);
        }
    }
    for SecretConfig {
        name,
        source,
        delivery,
        ..
    } in &change.secrets
    {
        if current.secrets.iter().any(|secret| secret.name == *name) {
            return Err(Error::new(format!(
                "`{}` has the secret {name} already; change its table, or revoke it first",
                current.name
            )));
        }
        let variable = source.variable().unwrap_or_default();
        add_secret(editor, name, variable, delivery)?;
        lines.push(format!("secret {name}: the variable {variable}"));
    }
    if change.state {
        editor.switch("state", true)?;
        lines.push("state".into());
    }
    Ok(lines)
}

pub(crate) fn add_secret(
    editor: &mut PluginEditor,
    name: &str,
    variable: &str,
    Delivery {
        send_to,
        header,
        query,
        format,
    }: &Delivery,
) -> Result<(), Error> {
    editor.set(&["secrets", name], "from-env", variable)?;
    let keys = [
        ("send-to", send_to),
        ("header", header),
        ("query", query),
        ("format", format),
    ];
    let mut given = keys
        .into_iter()
        .filter_map(|(key, value)| Some((key, value.as_ref()?)));
    given.try_for_each(|(key, value)| editor.set(&["secrets", name], key, value))
}

/// What a person who adds `entry` to the list `key` of `table` may not expect.
fn remark(
    location: &Location,
    table: &PluginConfig,
    key: &str,
    entry: &str,
) -> Option<&'static str> {
    if matches!(key, "read" | "write") && holds_history(&location.absolute(entry)) {
        return Some(HISTORY_WARNING);
    }
    if key != "read" {
        return None;
    }
    let real = location.resolve(entry).real;
    let granted = grant::path_list(location, table);
    let was_writable = granted
        .opener(&real, Access::Write)
        .is_some_and(|wider| wider.real != real);
    was_writable
        .then_some("it lies in a `write` grant, and is now read-only; --allow-write undoes that")
}
