//! `builtin:script`, and the `calls` capability that it rests on.

mod asking;
mod grants;
mod language;
mod limits;
mod search;
mod transaction;
mod whole;

use serde_json::{Value, json};

use crate::support::{Outcome, Project};

const FILES: &str = "[plugins.files]\nsource = 'builtin:files'\nwrite = ['t']\n";
const MEMORY: &str = "[plugins.memory]\nsource = 'builtin:memory'\nstate = true\n";

/// `script` is the rest of the script plugin's table. In `tables`, `NAME.wasm` is that fixture.
fn configure(project: &Project, script: &str, tables: &str) {
    for name in ["caller", "probe"] {
        if tables.contains(&format!("{name}.wasm")) {
            project.install(name, &format!("{name}.wasm"));
        }
    }
    let script = format!("[plugins.script]\nsource = 'builtin:script'\n{script}");
    project.write(
        "toolcell.toml",
        format!("version = 1\nid = 'scripts'\n{script}\n{tables}"),
    );
}

/// A project whose scripts may call every tool of `tables`.
pub fn project_with(tables: &str) -> Project {
    let project = Project::new().trusted();
    project.mkdir("t");
    configure(&project, "calls = ['*']", tables);
    project
}

fn probe(table: &str) -> String {
    format!("[plugins.probe]\nsource = 'probe.wasm'\nprefix = 'p'\n{table}\n")
}

fn caller(name: &str, table: &str) -> String {
    format!("[plugins.{name}]\nsource = 'caller.wasm'\nprefix = '{name}'\n{table}\n")
}

pub fn script(project: &Project, code: &str) -> Outcome {
    project.call("run_script", json!({"code": code}))
}

/// What a script returns.
#[track_caller]
pub fn result(project: &Project, code: &str) -> Value {
    script(project, code).ok()["result"].take()
}

fn records(project: &Project) -> Vec<Value> {
    let log = project.audit_log();
    log.lines()
        .map(|it| serde_json::from_str(it).unwrap())
        .collect()
}
