//! What is suggested in place of a wrong name.

use serde_json::json;

use crate::support::{Project, assert_contains};

#[test]
fn a_name_is_suggested_only_if_it_is_close() {
    let project = Project::with("probe", "");
    let mut client = project.serve(&[]);
    for (tool, arguments, is_close) in [
        ("book_flight", json!({}), false),
        ("run_shell", json!({}), false),
        ("readFile", json!({}), true),
        ("read_file", json!({"city": "a"}), false),
        ("read_file", json!({"file_path": "a"}), true),
    ] {
        let error = client.call_error(tool, arguments.clone());
        assert_eq!(error.contains("nearest"), is_close, "{error}");
        // With nothing close, the error lists the choices.
        let right = if arguments == json!({}) {
            "read_file"
        } else {
            "path"
        };
        assert_contains(&error, &[right]);
    }
}

#[test]
fn a_wrong_name_in_the_configuration_gets_a_close_one_or_the_choices() {
    for (table, advice) in [
        ("banana = 1", "unknown key; the keys here are source"),
        ("evn = {}", "did you mean `env`?"),
        ("only = ['banana']", "its tools; choose from: echo"),
        ("only = ['ehco']", "its tools; did you mean `echo`?"),
        ("tools.echo.read = ['{banana}']", "choose from: text"),
        ("tools.echo.read = ['{txet}']", "did you mean `{text}`?"),
    ] {
        let run = Project::with("echo", table).run(&["tool:list"]);
        assert_contains(&run.refused(), &[advice]);
    }
}
