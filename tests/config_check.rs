//! `config:check` and `config:schema`

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Issuer, Project, REPOSITORY, assert_contains, free_port};

#[track_caller]
fn problems(project: &Project, flags: &[&str]) -> Vec<String> {
    let run = project.run(&[&["config:check", "--json"], flags].concat());
    let report: Value = serde_json::from_str(&run.stdout).unwrap();
    let problems: Vec<String> = serde_json::from_value(report["problems"].clone()).unwrap();
    assert_eq!(report["ok"], problems.is_empty());
    assert_eq!(run.status, Some(if problems.is_empty() { 0 } else { 2 }));
    problems
}

#[track_caller]
fn assert_problems(found: Vec<String>, wanted: &[&str]) {
    assert_eq!(found.len(), wanted.len(), "{found:#?}");
    assert_contains(&found.join("\n"), wanted);
}

#[test]
fn every_wrong_key_is_named_at_once_and_only_once() {
    let project = Project::new();
    project.write(
        "toolcell.toml",
        "[limits]\ntimeout = 3\n[plugins.a]\nsource = 7\nraed = ['.']\n[plugins.b]\nstate = true\n[clients.c]\ntoken-env = 'C'\nrate = 'fast'",
    );
    let lines = [
        "line 2: `limits.timeout`",
        "line 4: `plugins.a.source`",
        "line 5: `plugins.a.raed`",
        "line 6: `plugins.b`",
        "line 10: `clients.c.rate`",
    ];
    assert_problems(problems(&project, &[]), &lines);
    assert_contains(&project.run(&["config:check"]).stdout, &lines);
    project.configure("probe", "");
    assert_problems(problems(&project, &[]), &[]);
}

#[test]
fn a_new_ceiling_is_checked_before_a_server_meets_it() {
    let project = Project::with(
        "probe",
        "write = ['.']\n[plugins.memory]\nsource = 'builtin:memory'\nstate = true",
    );
    project.write("../next.toml", "read = ['project']");
    assert_problems(
        problems(&project, &["--ceiling", "../next.toml"]),
        &["`plugins.probe.write`", "`plugins.memory.state`"],
    );
    project.write("../next.toml", "write = ['project']\nstate = true");
    assert_problems(problems(&project, &["--ceiling", "../next.toml"]), &[]);
}

#[test]
fn what_a_server_would_only_warn_of_is_a_problem() {
    let project = Project::with(
        "probe",
        "read = ['.', '../outside']\n[plugins.gone]\nsource = 'gone.wasm'\n[clients.a]\ntoken-env = 'A'\nonly = ['pnig', 'read_*']\nwrite = ['out']",
    );
    assert_problems(
        problems(&project, &[]),
        &["gone.wasm", "policy:trust probe", "client a"],
    );
    assert_problems(
        problems(&project, &["--trust", "--no-environment"]),
        &["gone.wasm", "`pnig`", "no plugin may write"],
    );
}

#[test]
fn tokens_secrets_the_issuer_and_the_state_server_are_checked_unless_left_out() {
    let issuer = Issuer::start();
    let tables = |oauth: &str| {
        let secret =
            "secrets.KEY = { from-env = 'KEY', send-to = 'http://127.0.0.1:9', header = 'x-key' }";
        format!(
            "http = ['http://127.0.0.1:9']\n{secret}\n{oauth}[clients.a]\ntoken-env = 'A'\n[clients.b]\nclaims = {{ a = 'b' }}"
        )
    };
    let project = Project::with(
        "probe",
        &tables(&issuer.table().replace("/realm", "/realm/")),
    )
    .trusted();
    let project = project.with_env(
        "TOOLCELL_STATE_URL",
        &format!("redis://127.0.0.1:{}", free_port()),
    );
    assert_problems(
        problems(&project, &[]),
        &["set A", "secret KEY", "state server", "it calls itself"],
    );
    assert_problems(problems(&project, &["--no-environment"]), &[]);

    project.configure("probe", &tables(&issuer.table()));
    let project = project
        .with_env("TOOLCELL_STATE_URL", "")
        .with_env("A", "the-token-of-client-a")
        .with_env("KEY", "the-value-of-the-key");
    assert_problems(problems(&project, &[]), &[]);
}

#[test]
fn a_client_that_nobody_can_be_or_whose_folder_is_missing_is_a_problem() {
    let oauth = Issuer::start().table();
    let found = |tables: [&str; 2], folder: &str| {
        let clients = format!("{oauth}{}read = ['{folder}']", tables.concat());
        let project = Project::with("probe", &format!("read = ['.']\n{clients}"));
        project.write("shared/a", "");
        problems(&project, &["--trust", "--no-environment"])
    };
    let staff = "[clients.staff]\nclaims = { groups = 'a' }\n";
    let admins = "[clients.admins]\nclaims = { groups = 'a', scope = 'admin' }\n";
    assert_problems(
        found([staff, admins], "shraed"),
        &[
            "nobody can be client `admins`",
            "\"shraed\", which does not exist",
        ],
    );
    assert_problems(found([admins, staff], "shared"), &[]);
}

#[test]
fn an_rsa_key_is_taken_only_from_2048_bits_on() {
    let issuer = Issuer::start();
    let clients = issuer.table() + "[clients.a]\nclaims = { a = 'b' }";
    let project = Project::with("probe", &clients).trusted();
    // Each `_` is six bits of the modulus.
    let key = |digits| json!({"kty": "RSA", "e": "AQAB", "n": "_".repeat(digits)});
    issuer.publish(Some(vec![key(172)]));
    assert_problems(problems(&project, &[]), &["2,048 bits"]);
    issuer.publish(Some(vec![key(344)]));
    assert_problems(problems(&project, &[]), &[]);
}

/// Each table in the schema: its path, with `name` for a key that the user chooses, and its keys with their schemas.
fn tables<'a>(
    whole: &'a Value,
    schema: &'a Value,
    path: &str,
    found: &mut Vec<(String, &'a serde_json::Map<String, Value>)>,
) {
    let schema = schema["$ref"]
        .as_str()
        .map_or(schema, |it| whole.pointer(&it[1..]).unwrap());
    if let Some(keys) = schema["properties"].as_object() {
        assert_eq!(schema["additionalProperties"], false, "{path}");
        found.push((path.to_owned(), keys));
        keys.iter()
            .for_each(|(key, inner)| tables(whole, inner, &format!("{path}{key}."), found));
    } else if schema["additionalProperties"].is_object() {
        tables(
            whole,
            &schema["additionalProperties"],
            &format!("{path}name."),
            found,
        );
    }
}

#[test]
fn the_schema_and_the_reader_accept_the_same_keys() {
    let schema = Project::new().run(&["config:schema"]).json();
    let mut found = Vec::new();
    tables(&schema, &schema, "", &mut found);
    let reader_lists = |path: &str| {
        let problems = toolcell_config::all_problems("", &format!("{path}no-such-key = 1"));
        let lists = problems
            .iter()
            .map(|it| Some(it.to_string().split_once("here are ")?.1.to_owned()));
        lists.flatten().next()
    };
    for (path, keys) in &found {
        let listed = reader_lists(path).unwrap_or_else(|| panic!("the reader has no table {path}"));
        assert_eq!(
            BTreeSet::from_iter(listed.split(", ")),
            keys.keys().map(String::as_str).collect(),
            "{path}"
        );
        for (key, inner) in *keys {
            assert!(
                inner["description"].is_string() || inner["$ref"].is_string(),
                "{path}{key}"
            );
            // A table that the schema took for a plain value would hide its keys from the comparison.
            for below in [format!("{path}{key}."), format!("{path}{key}.name.")] {
                let is_in_schema = found
                    .iter()
                    .any(|(path, _)| *path == below || format!("{path}name.") == below);
                assert!(reader_lists(&below).is_none() || is_in_schema, "{below}");
            }
        }
    }
}

#[test]
fn the_schema_accepts_each_whole_example_of_the_manual_and_refuses_wrong_values() {
    let schema = jsonschema::validator_for(&Project::new().run(&["config:schema"]).json()).unwrap();
    let mut examples = 0;
    for page in std::fs::read_dir(format!("{REPOSITORY}/docs")).unwrap() {
        let text = std::fs::read_to_string(page.unwrap().path()).unwrap_or_default();
        for example in text
            .split("```toml\n")
            .skip(1)
            .map(|it| it.split("```").next().unwrap())
        {
            if toolcell_config::parse("", example).is_ok() {
                let value: Value = toml_edit::de::from_str(example).unwrap();
                schema
                    .validate(&value)
                    .unwrap_or_else(|error| panic!("{error} in {example}"));
                examples += 1;
            }
        }
    }
    assert!(examples > 10, "{examples}");
    for wrong in [
        json!({"plugins": {"a": {}}}),
        json!({"flow": {"mode": "on"}}),
        json!({"limits": {"timeout": 3}}),
    ] {
        assert!(!schema.is_valid(&wrong), "{wrong}");
    }
}
