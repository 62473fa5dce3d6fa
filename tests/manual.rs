//! The README and the guides, typed as their reader would. `company::external` does that for the rollout.

use serde_json::json;

use crate::authoring::with_rust;
use crate::support::provider::{Provider, Reply, Wire};
use crate::support::{Manual, Project, assert_contains};

fn follow(guide: &str, project: &Project) {
    Manual::page(&format!("docs/{guide}.md"), &[]).follow(project);
}

/// Gives `project` a model that reads `file`, and then says `answer`.
fn with_model(project: Project, file: &str, answer: &str) -> (Project, Provider) {
    let replies = [
        Reply::call("read_file", json!({"path": file})),
        Reply::text(answer),
    ];
    let model = Provider::start(Wire::Anthropic, replies);
    let project = project
        .with_env("ANTHROPIC_API_KEY", "a-key")
        .with_env("ANTHROPIC_BASE_URL", &model.url());
    (project, model)
}

#[test]
fn using_tools() {
    let project = Project::new();
    follow("using-tools", &project);
    assert!(!project.exists("out"));
    assert_contains(
        &project.run(&["audit:show"]).stdout,
        &[
            "discarded out/copy.txt",
            "created   out/copy.txt",
            "deleted   out/",
        ],
    );
}

#[test]
fn clients() {
    follow("clients", &Project::new());
}

#[test]
fn history() {
    follow("history", &Project::new());
}

#[test]
fn agent() {
    let (project, model) = with_model(Project::new(), "notes.txt", "The launch is on Friday.");
    follow("agent", &project);
    assert_contains(&model.requests()[1].to_string(), &["Friday"]);
}

#[test]
fn writing_plugins() {
    follow("writing-plugins", &with_rust(Project::new()));
}

mod external {
    use super::*;
    use crate::support::{free_port, test_tool};

    /// For a guide that starts a server on `port`.
    fn follow_on_free_port(guide: &str, port: &str, project: &Project) {
        let free = free_port().to_string();
        Manual::page(&format!("docs/{guide}.md"), &[(port, &free)]).follow(project);
    }

    /// A test reaches no registry or site, so `program` is a script that hands over what `tests/setup` has fetched.
    fn with_stand_in(program: &str, script: &str) -> Project {
        let project = Project::new().with_toolchains();
        project.script(&format!("../outside/{program}"), script);
        project
    }

    #[test]
    fn readme() {
        let download = format!("cp '{}' .", test_tool("api.github.com.json"));
        let project =
            with_stand_in("curl", &download).with_env("GITHUB_TOKEN", "a-token-for-github");
        let (project, _model) = with_model(project, "note.txt", "It says hello.");
        let needs_the_checkout = [("\ncargo install ", "\n: "), ("\ntests/run ", "\n: ")];
        Manual::page("README.md", &needs_the_checkout).follow(&project);
    }

    #[test]
    fn scripts() {
        let project = Project::new();
        follow("scripts", &project);
        assert!(!project.exists("reminders"));
    }

    #[test]
    fn installing() {
        follow("installing", &Project::new().with_toolchains());
    }

    #[test]
    fn python() {
        follow("python", &Project::new().with_toolchains());
    }

    #[test]
    fn javascript() {
        follow("javascript", &Project::new().with_toolchains());
    }

    #[test]
    fn built_servers() {
        let install = format!("cp -Rl '{}' .", test_tool("servers/node_modules"));
        follow("built-servers", &with_stand_in("npm", &install));
    }

    #[test]
    fn wasi_commands() {
        // A debug build takes minutes to compile esbuild.
        let project = Project::new().with_env("TOOLCELL_COMPILE_TIMEOUT", "20m");
        let programs = test_tool("programs");
        let pack = format!(
            "tar -czf esbuild-1.tgz -C '{programs}' --transform 's,^,package/,' esbuild.wasm"
        );
        project.script("../outside/npm", &pack);
        follow("wasi-commands", &project);
    }

    #[test]
    fn flows() {
        follow_on_free_port("flows", "8930", &Project::new());
    }

    #[test]
    fn remote_servers() {
        follow_on_free_port("remote-servers", "8931", &Project::new());
    }

    #[test]
    fn openapi() {
        follow_on_free_port("openapi", "8932", &Project::new());
    }
}
