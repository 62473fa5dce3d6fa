//! `mcp:config` and `completions`.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{McpClient, Project, assert_contains, text_of};

/// Starts the server as a desktop client would: from elsewhere, with nothing but the snippet.
fn start(server: &Value) -> McpClient {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut command = Command::new(text(&server["command"]));
    command
        .current_dir("/")
        .env_clear()
        .args(server["args"].as_array().unwrap().iter().map(text));
    command.envs(
        server["env"]
            .as_object()
            .unwrap()
            .iter()
            .map(|(name, value)| (name, text(value))),
    );
    McpClient::start(command)
}

#[test]
fn each_clients_snippet_starts_this_projects_server_and_holds_no_secret() {
    let project = Project::named("a \"quoted\" é").with_env("TOKEN", "canary");
    let secret = "secrets.t = { from-env = 'TOKEN', send-to = 'example.com', query = 'k' }";
    project.configure(
        "probe",
        &format!("read = ['../outside']\npass-env = ['TZ']\n{secret}"),
    );
    project.write("../outside/a", "approved");
    project.run(&["policy:trust", "--yes"]).success();
    for (client, key) in [
        ("claude-code", "mcpServers"),
        ("claude-desktop", "mcpServers"),
        ("cursor", "mcpServers"),
        ("gemini", "mcpServers"),
        ("vscode", "servers"),
        ("codex", "mcp_servers"),
    ] {
        let run = project.run(&["mcp:config", client]).success();
        assert_contains(&run.stdout, &["TOKEN", "TZ"]);
        assert!(!run.stdout.contains("canary"));
        let snippet = if client == "codex" {
            toml_edit::de::from_str(&run.stdout).unwrap()
        } else {
            run.json()
        };
        let result =
            start(&snippet[key]["toolcell"]).call("read_file", json!({"path": "../outside/a"}));
        assert_eq!(text_of(&result), "approved", "{client}");
    }
}

#[test]
fn each_client_gets_variables_by_name_in_its_own_form() {
    let addresses = [
        "TOOLCELL_STATE_URL",
        "HTTPS_PROXY",
        "http_proxy",
        "NO_PROXY",
    ];
    let mut project = Project::with("echo", "pass-env = ['TZ']")
        .with_env("HTTP_PROXY", "")
        .with_env("TOOLCELL_STATE_KEY_FILE", "state.key");
    for name in addresses {
        project = project.with_env(name, "redis://user:canary@127.0.0.1:1");
    }
    let snippet = |client| {
        let run = project.run(&["mcp:config", client, "--json"]).success();
        assert!(!format!("{}{}", run.stdout, run.stderr).contains("canary"));
        assert_contains(&run.stderr, &addresses);
        assert_eq!(run.stderr.contains("Fill in"), client == "claude-desktop");
        run.json()
    };
    for (client, key, form) in [
        ("claude-code", "mcpServers", "${NAME:-}"),
        ("claude-desktop", "mcpServers", ""),
        ("cursor", "mcpServers", "${env:NAME}"),
        ("gemini", "mcpServers", "$NAME"),
        ("vscode", "servers", "${input:NAME}"),
    ] {
        let mut wanted = json!({
            "TOOLCELL_HOME": project.beside("toolcell-home"),
            "TOOLCELL_STATE_KEY_FILE": project.path("state.key"),
        });
        for name in addresses.into_iter().chain(["TZ"]) {
            wanted[name] = form.replace("NAME", name).into();
        }
        assert_eq!(snippet(client)[key]["toolcell"]["env"], wanted, "{client}");
    }
    assert_eq!(
        snippet("codex")["mcp_servers"]["toolcell"]["env_vars"],
        json!([
            "HTTPS_PROXY",
            "NO_PROXY",
            "TOOLCELL_STATE_URL",
            "TZ",
            "http_proxy"
        ])
    );
}

#[test]
fn codex_waits_for_a_compile_and_the_user_is_told_how_to_spare_it() {
    let project = Project::with("echo", "");
    let run = project.run(&["mcp:config", "codex"]).success();
    assert_contains(
        &run.stdout,
        &["required = true", "startup_timeout_sec = 300"],
    );
    assert_contains(&run.stderr, &["`toolcell plugin:sync`"]);
    let run = project.run(&["mcp:config", "codex", "--plugin", "echo.wasm"]);
    assert_contains(
        &run.success().stderr,
        &["`toolcell tool:list` with the same flags"],
    );
}

#[test]
fn flags_are_carried_over_with_absolute_paths() {
    let project = Project::new();
    project.install("probe", "probe.wasm");
    project.write("docs/a", "text");
    assert_contains(
        &project.run(&["mcp:config", "cursor"]).refused(),
        &["there is no toolcell.toml"],
    );
    let snippet = project
        .run(&[
            "mcp:config",
            "cursor",
            "--plugin",
            "probe.wasm",
            "--allow-read",
            "docs",
        ])
        .success()
        .json();
    let mut client = start(&snippet["mcpServers"]["toolcell"]);
    client.call("read_file", json!({"path": "docs/a"}));
    assert_contains(
        &client.call_error("read_file", json!({"path": "probe.wasm"})),
        &["denied: ", "probe.wasm is not granted"],
    );
}

#[test]
fn bash_completes_nouns_verbs_and_flags() {
    let project = Project::new();
    project.write(
        "script",
        project.run(&["completions", "bash"]).success().stdout,
    );
    for (typed, offered) in [
        ("too", "tool"),
        ("mcp con", "config"),
        ("tool call --dry", "--dry-run"),
    ] {
        let script = format!(
            ". ./script; COMP_WORDS=(toolcell {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             _toolcell toolcell \"${{COMP_WORDS[COMP_CWORD]}}\" ''; echo \"${{COMPREPLY[@]}}\""
        );
        assert_eq!(
            project
                .finish(project.program("bash").args(["-c", &script]))
                .success()
                .stdout
                .trim(),
            offered
        );
    }
    assert_contains(
        &project.run(&["completions", "zsh"]).success().stdout,
        &["#compdef toolcell", "--allow-read"],
    );
}

#[test]
fn a_snippet_for_flags_keeps_every_flag() {
    let flags = [
        "--plugin",
        "builtin:fetch",
        "--allow-http",
        "https://a.example",
        "--pass-env",
        "TZ",
        "--secret",
        "t=TOKEN",
        "--arg",
        "--one",
        "--allow-state",
    ];
    let snippet = Project::new()
        .run(&[&["mcp:config", "claude-code"], &flags[..]].concat())
        .success()
        .json();
    assert_eq!(
        snippet["mcpServers"]["toolcell"]["args"]
            .as_array()
            .unwrap()[3..],
        flags
    );
}
