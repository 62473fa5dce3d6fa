//! Claude Code and Codex, set up by `mcp:config` and driven by a scripted model on loopback.

mod model;

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};

use self::model::{Model, Seen, Style};
use crate::support::{PATIENCE, Project, Server, assert_contains, head, test_tool, wait_until};

/// What `mcp:config` tells the user to add for a model that Codex does not know.
const WHOLE_PAGES: &str = "tool_output_token_limit = 10000";

#[test]
fn claude_code_lists_reads_edits_and_is_denied() {
    let (project, model) = (project(), Model::start(Style::Search));
    let snippet = project.run(&["mcp:config", "claude-code"]).success();
    project.write(".mcp.json", snippet.stdout);
    let mut client = node(&project, "@anthropic-ai/claude-code/cli-wrapper.cjs");
    client
        .args(["--print", "Go.", "--mcp-config", ".mcp.json"])
        .args(["--strict-mcp-config", "--allowedTools", "mcp__toolcell"])
        .env("ANTHROPIC_BASE_URL", model.server.url(""))
        .env("ANTHROPIC_API_KEY", "made-up")
        .env("MCP_TIMEOUT", PATIENCE.as_millis().to_string())
        .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
        .env("CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", "1")
        .env("DISABLE_AUTOUPDATER", "1")
        .env("DISABLE_ERROR_REPORTING", "1")
        .env("DISABLE_TELEMETRY", "1");
    let seen = does_the_job(&project, client, &model);
    assert_contains(&seen.offer, &["Only the user can lift a denial"]);
}

#[test]
fn codex_lists_reads_edits_and_is_denied() {
    let (project, model) = (project(), Model::start(Style::Script));
    does_the_job(&project, codex(&project, &model, ""), &model);
}

#[test]
fn codex_does_so_with_a_model_that_it_does_not_know() {
    let (project, model) = (project(), Model::start(Style::Function));
    let advice = project.run(&["mcp:config", "codex"]).success().stderr;
    assert_contains(&advice, &[WHOLE_PAGES]);
    let settings = format!("model = 'scripted'\n{WHOLE_PAGES}");
    does_the_job(&project, codex(&project, &model, &settings), &model);
}

fn codex(project: &Project, model: &Model, settings: &str) -> Command {
    let snippet = project.run(&["mcp:config", "codex"]).success().stdout;
    let url = model.server.url("/v1");
    let config = format!(
        "{settings}
        model_provider = 'scripted'
        model_providers.scripted = {{ name = 'scripted', base_url = '{url}', env_key = 'MODEL_KEY' }}
        check_for_update_on_startup = false
        web_search = 'disabled'
        analytics.enabled = false
        feedback.enabled = false
        otel.metrics_exporter = 'none'
        [features]
        apps = false
        plugins = false
        daemon_auto_start = false
        daemon_updates = false
        shell_snapshot = false
        {snippet}"
    );
    project.write("../home/.codex/config.toml", config);
    let mut client = node(project, "@openai/codex/bin/codex.js");
    // Nobody is there to approve the tools that write.
    let approved = "mcp_servers.toolcell.default_tools_approval_mode='approve'";
    client
        .args(["exec", "--strict-config", "--skip-git-repo-check"])
        .args(["--config", approved, "Go."])
        .env("MODEL_KEY", "made-up");
    client
}

fn node(project: &Project, script: &str) -> Command {
    let mut command = project.program("node");
    command.arg(test_tool(&format!("coding-clients/node_modules/{script}")));
    command
}

/// A project whose plugin has never been compiled.
fn project() -> Project {
    let project = Project::new().with_private_cache();
    project.write(
        "toolcell.toml",
        "version = 1\n[plugins.files]\nsource = 'builtin:files'\nwrite = ['.']\n",
    );
    project.write("big.txt", big_file());
    project.write("note.txt", "a draft\n");
    project
}

/// Over a megabyte, with characters that JSON escapes, and one line that fills several pages.
fn big_file() -> String {
    let line = |number| match number {
        9000 => format!("{}\n", "長い,line;".repeat(9000)),
        _ => format!("{number}\tlet text = \"a \\ b, é and 日本語\"; // a remark\n"),
    };
    (0..18_500).map(line).collect()
}

fn does_the_job(project: &Project, client: Command, model: &Model) -> Seen {
    assert!(!project.exists("../toolcell-home/cache"), "it is not cold");
    let printed = run_with_no_way_out(project, client);
    assert_contains(&printed, &["Done."]);

    let seen = model.seen();
    for name in ["read_file", "edit_file", "search_files", "list_directory"] {
        assert!(seen.offer.contains(name), "{name} was not offered");
    }
    let file = big_file();
    assert!(file.len() > 1 << 20);
    let mut rest = file.as_str();
    for (number, page) in seen.pages.iter().enumerate() {
        rest = rest.strip_prefix(page).unwrap_or_else(|| {
            panic!(
                "page {number}, of {} bytes, differs: {page:.500}",
                page.len()
            )
        });
    }
    assert_eq!(rest.len(), 0, "the end was not read");
    assert!(seen.pages.len() > 1);

    assert_contains(&seen.edit, &["-a draft", "+a final"]);
    assert_eq!(project.read("note.txt"), "a final\n");
    assert_contains(
        &seen.denial,
        &[
            "denied: ",
            "new.txt is not granted",
            "toolcell policy:grant",
        ],
    );
    assert!(!project.exists("../outside/new.txt"));
    seen
}

/// Runs a client behind a proxy that refuses everything, expects that it asked for nothing there,
/// and gives what it printed.
fn run_with_no_way_out(project: &Project, mut client: Command) -> String {
    let proxy = Server::answering(|_, stream| head(stream, "403 Forbidden", 0));
    let log = File::create(project.beside("log")).unwrap();
    client
        .envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, proxy.url(""))))
        .env("NO_PROXY", "127.0.0.1")
        .stdin(Stdio::null())
        .stdout(log.try_clone().unwrap())
        .stderr(log)
        .process_group(0);
    let mut running = Running(client.spawn().unwrap());
    wait_until("the client exits", || {
        running.0.try_wait().unwrap().is_some()
    });
    let printed = project.read("../log");
    assert!(running.0.wait().unwrap().success(), "{printed}");
    assert_eq!(proxy.request_lines(), [""; 0]);
    printed
}

/// Ends a client that hangs, with the programs that it started.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        if matches!(self.0.try_wait(), Ok(None)) {
            let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
            let _ = self.0.wait();
        }
    }
}
