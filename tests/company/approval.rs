//! What of sign-in waits for a person, and what a ceiling has to name.

use std::fs;

use serde_json::json;

use super::{Company, FILES, STAFF, list_with};
use crate::support::{Issuer, Project, REPOSITORY, assert_contains};

const OWN: &str = "the-token-of-the-operator";
const EVERYONE: &str = "[clients.everyone]\nclaims = { groups = 'all' }\n";

#[test]
fn a_cloned_project_contacts_no_issuer_and_admits_nobody_until_it_is_approved() {
    let project = Project::new().with_env("TOOLCELL_TOKEN", OWN);
    project.write("token", "the-token-in-the-repository");
    let company = Company::start_with(
        Issuer::start(),
        project,
        &format!("{STAFF}[clients.ci]\ntoken-file = 'token'"),
    );
    let tokens = [
        &company.issuer.token("ann"),
        "the-token-in-the-repository",
        OWN,
    ];
    let statuses = || tokens.map(|token| list_with(&company.server, token).0);
    assert_eq!(statuses(), [401, 401, 200]);
    assert_eq!(company.issuer.requests().len(), 0);

    let asked = company
        .project
        .run(&["policy:trust", "--yes"])
        .success()
        .stderr;
    assert_contains(
        &asked,
        &[
            &company.issuer.name(),
            "groups = \"staff\"",
            "write home/{subject}",
            "contents of token",
        ],
    );
    assert_eq!(statuses(), [200; 3]);
}

#[test]
fn an_edit_that_gives_anyone_more_waits_and_lets_nobody_fall_through() {
    let project = Project::new().with_env("TOOLCELL_TOKEN", OWN);
    let company = Company::start_with(Issuer::start(), project, &[STAFF, EVERYONE].concat());
    company.project.run(&["policy:trust", "--yes"]).success();
    let changed = |from, to| [&STAFF.replace(from, to), EVERYONE].concat();
    for (tables, status) in [
        (changed("['shared']", "['.']"), 403),
        (
            changed("read = ['shared']\nwrite = [", "write = ['shared', "),
            403,
        ),
        (
            changed("read = ['shared']\nwrite = ['home/{subject}']", ""),
            403,
        ),
        (changed("'staff' }", "'staff', level = 3 }"), 403),
        ([EVERYONE, STAFF].concat(), 403),
        (EVERYONE.into(), 403),
        (changed("['shared']", "[]"), 200),
        (changed("read =", "http = []\nread ="), 200),
        (STAFF.into(), 200),
        (
            [STAFF, EVERYONE, "[clients.new]\nclaims = { a = 'b' }"].concat(),
            200,
        ),
    ] {
        company.edit(&tables);
        assert_eq!(
            list_with(&company.server, &company.issuer.token("ann")).0,
            status,
            "{tables}"
        );
    }
}

#[test]
fn a_ceiling_has_to_name_the_issuer_and_each_token_file() {
    let project = Project::new()
        .trusted()
        .with_env("TOOLCELL_CEILING", "../ceiling.toml");
    let issuer = Issuer::start();
    project.write(
        "toolcell.toml",
        [
            &issuer.table(),
            FILES,
            STAFF,
            "[clients.ci]\ntoken-file = '../outside/token'",
        ]
        .concat(),
    );
    project.write(
        "../ceiling.toml",
        "write = ['project']\nsecrets = ['outside/token']",
    );
    let refused = project.run(&["tool:list"]).refused();
    assert_contains(
        &refused,
        &[
            "`server.oauth.issuer`",
            "`issuers`",
            "`clients.ci.token-file`",
            "`token-files`",
        ],
    );
    let ceiling = format!(
        "write = ['project']\nissuers = ['{}']\ntoken-files = ['outside/token']",
        issuer.name()
    );
    project.write("../ceiling.toml", ceiling);
    project.run(&["tool:list"]).success();
}

#[test]
fn a_table_that_would_admit_the_wrong_people_is_refused() {
    let oauth = "[server.oauth]\nissuer = 'https://login.example.com'\naudience = 'https://tools.example.com/mcp'\n";
    let client = |keys: &str| format!("{oauth}[clients.a]\n{keys}");
    let narrowed = |keys: &str| client(&format!("token-env = 'A'\n{keys}"));
    let application = oauth.replace("https://tools.example.com/mcp", "api://1234");
    let project = Project::new();
    for (text, cause) in [
        (client("claims = {}"), "is empty"),
        (client("claims = { a = {} }"), "is empty"),
        (
            client("claims = { groups = ['a', 'b'] }"),
            "add another client",
        ),
        (client("claims = { scope = 'a b' }"), "not one scope"),
        (
            client("claims = { a = 'b' }\ntoken-env = 'A'"),
            "only one of them",
        ),
        (
            "[clients.a]\nclaims = { a = 'b' }".into(),
            "needs a [server.oauth]",
        ),
        (narrowed("write = ['home/{user}']"), "only `{subject}`"),
        (narrowed("write = ['home/{subject}.txt']"), "whole segment"),
        (narrowed("write = ['home/{subject}/..']"), "without `..`"),
        (
            narrowed("http = ['https://{subject}/a']"),
            "only in its path",
        ),
        (
            oauth.replace("https://login", "http://login"),
            "takes https",
        ),
        (oauth.replace("/mcp", "/mcp/"), "no final slash"),
        (application.clone(), "give the URL as `resource`"),
    ] {
        project.write("toolcell.toml", &text);
        assert_contains(
            &project.run(&["tool:list"]).refused(),
            &["toolcell.toml line", cause],
        );
    }
    project.write(
        "toolcell.toml",
        application + "resource = 'https://tools.example.com/mcp'",
    );
    project.run(&["tool:list"]).success();
}

#[test]
fn frozen_approvals_and_records_of_a_company_still_hold() {
    let frozen = |name: &str| {
        fs::read_to_string(format!("{REPOSITORY}/tests/compat/company-1/{name}")).unwrap()
    };
    let project = Project::new();
    project.write("shared/a.txt", "");
    project.write("toolcell.toml", frozen("toolcell.toml"));
    project.run(&["policy:trust", "--yes"]).success();
    project
        .call("read_file", json!({"path": "shared/a.txt"}))
        .ok();
    let only_file = |directory: &str, ending: &str| {
        let files = project.files_under(&format!("../toolcell-home/data/{directory}"));
        files.into_iter().find(|it| it.ends_with(ending)).unwrap()
    };
    for (file, name) in [
        (only_file("approvals", ".json"), "approvals.json"),
        (only_file("audit", ".jsonl"), "audit.jsonl"),
    ] {
        fs::write(file, frozen(name).replace("/frozen/", &project.beside(""))).unwrap();
    }
    assert_eq!(
        project.run(&["policy:trust", "--json"]).json(),
        json!({"approved": [], "waiting": []})
    );
    assert_contains(
        &project
            .run(&["audit:show", "--subject", "ann", "--brief"])
            .success()
            .stdout,
        &["for staff (ann)"],
    );
}
