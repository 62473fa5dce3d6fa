//! `plugin:add`, `plugin:update`, `plugin:list`, `plugin:remove` and `plugin:sync`.

mod adding;
mod installed;
mod registries;
mod updating;

use serde_json::Value;

use crate::support::{Project, Run};

/// A component whose tools each take `n` and return `result`, with `manifest` as its `toolcell-plugin.toml`.
fn guest(tools: &[&str], result: u32, manifest: &str) -> Vec<u8> {
    let export = |name: &&str| {
        format!(
            r#"(func (export "{name}") (param "n" u32) (result u32) (canon lift (core func $guest "run")))"#
        )
    };
    let exports: String = tools.iter().map(export).collect();
    let section: String = manifest
        .bytes()
        .map(|byte| format!("\\{byte:02x}"))
        .collect();
    wat::parse_str(format!(
        r#"(component
            (core module $module (func (export "run") (param i32) (result i32) i32.const {result}))
            (core instance $guest (instantiate $module))
            {exports}
            (@custom "toolcell-plugin" "{section}"))"#
    ))
    .unwrap()
}

/// One whose only tool, `run`, has this table.
fn needing(result: u32, table: &str) -> Vec<u8> {
    guest(&["run"], result, &format!("[tools.run]\n{table}"))
}

fn run(project: &Project, line: &str) -> Run {
    let words = shlex::split(line).unwrap();
    project.run(&words.iter().map(String::as_str).collect::<Vec<_>>())
}

#[track_caller]
fn json_of(project: &Project, line: &str) -> Value {
    run(project, &format!("{line} --json")).success().json()
}

/// `toolcell.toml`, the lock and the approvals.
fn records(project: &Project) -> Vec<String> {
    let data = if project.exists("../toolcell-home/data") {
        project.files_under("../toolcell-home/data")
    } else {
        vec![]
    };
    let approvals = data
        .into_iter()
        .filter(|path| path.contains("/approvals/") && path.ends_with(".json"));
    let paths = [project.path("toolcell.toml"), project.path("toolcell.lock")]
        .into_iter()
        .chain(approvals);
    paths
        .filter_map(|path| std::fs::read_to_string(path).ok())
        .collect()
}

/// Expects exit status 2 with nothing changed, and gives the message.
#[track_caller]
fn refused(project: &Project, line: &str) -> String {
    let before = records(project);
    let message = run(project, line).refused();
    assert_eq!(records(project), before);
    message
}

fn each<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item[key].as_str().unwrap())
        .collect()
}
