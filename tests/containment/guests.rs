//! Components written by hand, for what no compiler would emit. Each has one tool, `run`.

use super::watched::Watched;
use crate::support::Project;

pub const SHORT_TIMEOUT: &str = "limits.timeout = '100ms'";
pub const ENDLESS: &str = "(loop br 0)";
pub const MEMORY: &str = r#"(memory (core memory $guest "memory"))"#;

/// `run` with this signature and these canonical options, lifted from a core module with this body.
pub fn component(signature: &str, options: &str, module: &str) -> Vec<u8> {
    let text = format!(
        r#"(component
            (core module $module {module})
            (core instance $guest (instantiate $module))
            (func (export "run") {signature} (canon lift (core func $guest "run") {options})))"#
    );
    wat::parse_str(text).unwrap()
}

/// A tool that returns 7, in a module that also has these items.
pub fn holding(items: &str) -> Vec<u8> {
    component(
        "(result u32)",
        "",
        &format!(r#"{items} (func (export "run") (result i32) i32.const 7)"#),
    )
}

/// A tool that runs `code` and returns 7. Its argument `n` is `$n`.
pub fn running(items: &str, code: &str) -> Vec<u8> {
    let module =
        format!(r#"{items} (func (export "run") (param $n i32) (result i32) {code} i32.const 7)"#);
    component(r#"(param "n" u32) (result u32)"#, "", &module)
}

/// Runs `code`, and counts `$n` down to 0.
pub fn repeated(code: &str) -> String {
    format!("(loop {code} (br_if 0 (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))")
}

/// The probe and these plugins, each a name, its bytes and its table. The tools are `NAME_run`.
pub fn watch(plugins: &[(&str, Vec<u8>, &str)]) -> Watched {
    let project = Project::new();
    let mut tables = String::new();
    for (name, bytes, table) in plugins {
        project.write(&format!("{name}.wasm"), bytes);
        tables +=
            &format!("[plugins.{name}]\nsource = '{name}.wasm'\nprefix = '{name}'\n{table}\n");
    }
    project.configure("probe", &tables);
    Watched::start(project)
}
