//! GitHub's published description, and a real Gitea.

use std::process::{Child, Stdio};

use super::*;
use crate::support::{free_port, test_tool, wait_until};

#[test]
fn githubs_description_builds_whole_and_a_handful_of_it_works() {
    let (project, server) = (project(), service());
    let description = test_tool("api.github.com.json");
    let whole = project
        .run(&["plugin:build", &description, "--out", "all.wasm", "--json"])
        .success()
        .json();
    assert_eq!(whole["left_out"][0]["name"], "repos_upload_release_asset");
    assert_eq!(whole["tools"].as_array().unwrap().len(), 1233);

    let only = [
        "--only",
        "issues/create",
        "--only",
        "repos_get_content",
        "--only",
        "rate*",
    ];
    let few = build(&project, &description, &server.url(""), &only, "token");
    assert_eq!(few["tools"].as_array().unwrap().len(), 3);
    let issue = sent(
        &project,
        &server,
        "issues_create",
        json!({"owner": "o", "repo": "r", "body": {"title": "t", "assignee": null}}),
    );
    assert_eq!(
        (&*issue.line, &*issue.body),
        ("POST /repos/o/r/issues", r#"{"title":"t","assignee":null}"#)
    );
    assert_eq!(
        issue.header("authorization").unwrap(),
        format!("Bearer {TOKEN}")
    );
    let file = sent(
        &project,
        &server,
        "repos_get_content",
        json!({"owner": "o", "repo": "r", "path": "docs/a.md", "ref": "fix/a"}),
    );
    assert_eq!(file.line, "GET /repos/o/r/contents/docs/a.md?ref=fix%2Fa");
}

struct Gitea {
    process: Child,
    url: String,
    token: String,
}

impl Gitea {
    fn start(project: &Project) -> Self {
        let (port, home) = (free_port(), project.beside("outside"));
        let settings = format!(
            "I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true\n[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = http://127.0.0.1:{port}/\n\
             DISABLE_SSH = true\nOFFLINE_MODE = true\n[database]\nDB_TYPE = sqlite3\n[security]\nINSTALL_LOCK = true\n\
             [cron.update_checker]\nENABLED = false\n"
        );
        project.write("../outside/custom/conf/app.ini", settings);
        let gitea = |arguments: &str| {
            let mut command = project.program(&test_tool("conda/bin/gitea"));
            command
                .env("GITEA_WORK_DIR", &home)
                .args(arguments.split(' '));
            command
        };
        project.finish(&mut gitea("migrate")).success();
        let user = "admin user create --username ada --email ada@example.com --password long-enough-1 --must-change-password=false --access-token";
        let made = project.finish(&mut gitea(user)).success().stdout;
        let is_token =
            |word: &&str| word.len() == 40 && word.chars().all(|c| c.is_ascii_hexdigit());
        let started = Self {
            process: gitea("web").stdout(Stdio::null()).spawn().unwrap(),
            url: format!("http://127.0.0.1:{port}"),
            token: made.split_whitespace().find(is_token).unwrap().into(),
        };
        let download = format!(
            "import urllib.request as r; r.urlretrieve('{}/swagger.v1.json', 'gitea.json')",
            started.url
        );
        wait_until("Gitea serves its description", || {
            project
                .program("python3")
                .args(["-c", &download])
                .output()
                .unwrap()
                .status
                .success()
        });
        started
    }
}

impl Drop for Gitea {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn a_real_gitea_is_used_with_a_token() {
    let project = Project::new().with_private_cache();
    let gitea = Gitea::start(&project);
    let project = project.with_env("GITEA_TOKEN", &gitea.token);
    project
        .run(&["plugin:build", "gitea.json", "--server", &gitea.url])
        .success();
    project
        .run(&[
            "plugin:add",
            "gitea.wasm",
            "--yes",
            "--allow-http",
            &gitea.url,
        ])
        .success();
    assert_contains(
        &project.call("user_get_current", json!({})).error("failed"),
        &["status 401", "token"],
    );
    project
        .run(&[
            "policy:grant",
            "gitea",
            "--secret",
            "AuthorizationHeaderToken=GITEA_TOKEN",
        ])
        .success();

    let mut client = project.serve(&[]);
    let mut call = |tool, mut arguments: Value| {
        if tool != "create_current_user_repo" {
            (arguments["owner"], arguments["repo"]) = ("ada".into(), "notes".into());
        }
        serde_json::from_str::<Value>(crate::support::text_of(&client.call(tool, arguments)))
            .unwrap()
    };
    let repository = call(
        "create_current_user_repo",
        json!({"body": {"name": "notes", "private": true, "auto_init": true}}),
    );
    assert_eq!(
        (&repository["status"], &repository["body"]["full_name"]),
        (&json!(201), &json!("ada/notes"))
    );
    call(
        "repo_create_file",
        json!({"filepath": "docs/a b.md", "body": {"content": "aGVsbG8=", "new_branch": "fix/a"}}),
    );
    assert_eq!(
        call("repo_get_branch", json!({"branch": "fix/a"}))["body"]["name"],
        "fix/a"
    );
    assert_eq!(
        call(
            "repo_get_raw_file",
            json!({"filepath": "docs/a b.md", "ref": "fix/a"})
        )["body"],
        "hello"
    );
    for title in ["one", "two", "three"] {
        call("issue_create_issue", json!({"body": {"title": title}}));
    }
    let issues = call("issue_list_issues", json!({"limit": 2}));
    assert_eq!(
        (
            issues["body"].as_array().unwrap().len(),
            &issues["total_count"]
        ),
        (2, &json!(3))
    );
    assert_contains(issues["next_page"].as_str().unwrap(), &["page=2"]);
    // Anyone may have written those issues, so this conversation deletes nothing unasked.
    let first = json!({"owner": "ada", "repo": "notes", "index": 1});
    assert_contains(
        &client.call_error("issue_delete", first.clone()),
        &["strangers' text"],
    );
    assert_eq!(
        project.call("issue_delete", first).ok(),
        json!({"status": 204})
    );
    assert!(!project.audit_log().contains(&gitea.token));
}
