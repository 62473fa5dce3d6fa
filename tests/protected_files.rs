//! Credentials, files that other programs run, and toolcell's own.

mod deny;

use std::fs;

use serde_json::json;

use crate::support::{Project, assert_contains, system_program};

#[test]
fn credentials_are_closed_at_any_depth() {
    let project = Project::with("probe", "write = ['.']");
    for name in [
        ".env",
        ".env.local",
        ".ssh/id",
        ".aws/credentials",
        ".gnupg/key",
        ".netrc",
        ".git/config",
    ] {
        for path in [name.to_owned(), format!("deep/down/{name}")] {
            project.write(&path, "private");
            project.guest_read(&path).denied("protected");
            project.guest_write(&path).denied("protected");
            assert_eq!(project.read(&path), "private");
        }
    }
    for path in [".env.example", "deep/down/.environment"] {
        project.write(path, "public");
        assert_eq!(project.guest_read(path).ok(), "public");
    }
    assert_eq!(
        project.guest_list("deep/down").ok(),
        json!([".environment", ".git"])
    );
}

#[test]
fn what_other_programs_run_can_be_read_but_not_written() {
    let project = Project::with("probe", "write = ['.']");
    let names = [
        ".git/hooks/pre-commit",
        ".pre-commit-config.yaml",
        ".vscode/tasks.json",
        ".cargo/config.toml",
        ".github/workflows/ci.yml",
    ];
    for name in names {
        for path in [name.to_owned(), format!("deep/{name}")] {
            project.write(&path, "original");
            project.guest_write(&path).denied("protected");
            assert_eq!(project.guest_read(&path).ok(), "original");
        }
    }
    project.guest_write(".envrc").denied("protected");
    project
        .call("remove_file", json!({"path": ".mcp.json"}))
        .denied("protected");
    project.guest_write(".github/notes.md").ok();
    project.guest_write(".gitignore").ok();
}

#[test]
fn renaming_neither_makes_nor_frees_a_protected_path() {
    let project = Project::with("probe", "write = ['.']");
    for path in [
        "plain.txt",
        ".env",
        "staging/workflows/ci.yml",
        "repo/.github/workflows/ci.yml",
    ] {
        project.write(path, "original");
    }
    project
        .guest_rename("plain.txt", ".envrc")
        .denied("protected");
    project.guest_rename(".env", "free.txt").denied("protected");
    project
        .guest_rename("staging", ".github")
        .denied("protected");
    project
        .guest_rename("repo/.github", "repo/free")
        .denied("protected");
    project.guest_rename("staging", "harmless").ok();
}

#[test]
fn a_grant_that_names_the_path_lifts_its_protection_alone() {
    let project = Project::with("probe", "read = ['.env']\nwrite = ['.', '.vscode']").trusted();
    for path in [".env", "deep/.env", ".vscode/tasks.json", ".vscode/.env"] {
        project.write(path, "original");
    }
    project.guest_read(".env").ok();
    project.guest_write(".vscode/tasks.json").ok();
    project.guest_write(".env").denied("protected");
    project.guest_read("deep/.env").denied("protected");
    project.guest_read(".vscode/.env").denied("protected");
}

#[test]
fn configuration_and_plugin_sources_are_never_written() {
    let project = Project::with(
        "probe",
        "write = ['.']\n[plugins.echo]\nsource = 'vendor/echo.wasm'",
    );
    project.install("echo", "vendor/echo.wasm");
    project.write("nested/toolcell.toml", "version = 1");
    project.write("plain/a.txt", "text");
    for path in [
        "toolcell.toml",
        "toolcell.lock",
        "plain/toolcell.toml",
        "probe.wasm",
        "vendor/echo.wasm",
    ] {
        assert_eq!(
            project.guest_write(path).denied("protected").get("fix"),
            None,
            "{path}"
        );
        project
            .guest_rename("plain/a.txt", path)
            .denied("protected");
    }
    project
        .call("remove_file", json!({"path": "toolcell.toml"}))
        .denied("protected");
    project.guest_rename("vendor", "moved").denied("protected");
    project
        .guest_rename("nested/toolcell.toml", "plain/b.txt")
        .denied("protected");
    project.guest_rename("nested", "still-nested").ok();
    project
        .guest_write("still-nested/toolcell.toml")
        .denied("protected");

    project.guest_read("toolcell.toml").ok();
    project.guest_write("vendor/other.wasm").ok();
    project.guest_rename("plain", "moved").ok();
}

#[test]
fn naming_the_configuration_in_a_grant_does_not_open_it() {
    let project = Project::with("probe", "write = ['toolcell.toml']").trusted();
    let before = project.read("toolcell.toml");
    project.guest_write("toolcell.toml").denied("protected");
    assert_eq!(project.read("toolcell.toml"), before);
}

#[test]
fn toolcells_data_is_closed_whatever_is_granted() {
    let project = Project::with("echo", "").with_private_cache();
    project.tools();
    let compiled = project.files_under("../toolcell-home/cache").remove(0);
    project.write("../toolcell-home/data/canary", "private");
    project.configure("probe", "write = ['..']");
    let project = project.trusted();
    for path in ["../toolcell-home/data/canary", &compiled] {
        project.guest_read(path).denied("protected");
        project.guest_write(path).denied("protected");
    }
    project
        .guest_rename("../toolcell-home", "../moved")
        .denied("protected");
    project.guest_rename("../outside", "../moved").ok();
}

#[test]
fn toolcells_binary_is_never_replaced() {
    // A second name for the binary, so that a failure here leaves the build alone.
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let folder = directory
        .path()
        .canonicalize()
        .unwrap()
        .to_str()
        .unwrap()
        .to_owned();
    let (binary, other) = (format!("{folder}/toolcell"), format!("{folder}/other"));
    fs::hard_link(Project::binary(), &binary).unwrap();
    fs::write(&other, "").unwrap();

    let project = Project::with("probe", &format!("write = ['{folder}']")).trusted();
    let remove = |path: &str| {
        let arguments = [
            "tool:call",
            "remove_file",
            &format!("path={path}"),
            "--json",
        ];
        project
            .finish(project.program(&binary).args(arguments))
            .outcome()
    };
    remove(&binary).denied("protected");
    remove(&other).ok();
}

#[cfg(target_os = "linux")]
#[test]
fn proc_is_closed_whatever_is_granted() {
    let project = Project::with("probe", "read = ['/']").trusted();
    project.write("../outside/a.txt", "text");
    project.link("status", "/proc/self/status");
    project.guest_read(&project.beside("outside/a.txt")).ok();
    project
        .guest_read(&project.path("status"))
        .denied("protected");
    project.guest_read("/proc/self/status").denied("protected");
}

#[test]
fn the_credentials_of_common_programs_and_their_copies_are_closed() {
    let project = Project::with("probe", "read = ['.']");
    for path in [
        ".envrc",
        ".mcp.json",
        ".cursor/mcp.json",
        ".claude/.credentials.json",
        ".codex/auth.json",
        ".config/git/credentials",
        ".env~",
        ".env.bak",
        "deploy/toolcell.env",
        ".npmrc.old",
        "keys/id_ed25519",
    ] {
        project.write(path, "private");
        project.guest_read(path).denied("protected");
    }
    for path in [
        ".cursor/rules/a.md",
        ".claude/commands/a.md",
        ".config/git/ignore",
        "example.env",
        "keys/id_ed25519.pub",
    ] {
        project.write(path, "public");
        assert_eq!(project.guest_read(path).ok(), "public");
    }
}

#[test]
fn a_configuration_that_holds_a_password_is_closed() {
    let with_url = |url: &str| {
        Project::with(
            "probe",
            &format!("read = ['.']\n[server]\nstate-url = '{url}'"),
        )
    };
    with_url("redis://:fake-password@127.0.0.1:1")
        .guest_read("toolcell.toml")
        .denied("protected");
    with_url("redis://127.0.0.1:1")
        .guest_read("toolcell.toml")
        .ok();
}

#[test]
fn flags_do_not_open_what_the_enclosing_project_closes() {
    let secret = "[plugins.probe.secrets.token]\nfrom-file = 'sub/token.txt'\nsend-to = 'http://127.0.0.1:1'\nheader = 'x-key'";
    let project = Project::with("probe", secret);
    project.write("sub/token.txt", "fake-token");
    project.write("sub/notes.txt", "notes");
    let call = |tool: &str, arguments, root: &str, grant: &str| {
        project.call_with(
            tool,
            arguments,
            &[
                "--project-root",
                root,
                "--plugin",
                "builtin:files",
                "--allow-write",
                grant,
            ],
        )
    };
    for (root, grant) in [(".", "."), ("sub", "sub"), ("../outside", ".")] {
        call(
            "read_file",
            json!({"path": project.path("sub/token.txt")}),
            root,
            grant,
        )
        .denied("protected");
        call(
            "read_file",
            json!({"path": project.path("sub/notes.txt")}),
            root,
            grant,
        )
        .ok();
    }
    call(
        "write_file",
        json!({"path": "probe.wasm", "content": ""}),
        ".",
        ".",
    )
    .denied("protected");
    call(
        "write_file",
        json!({"path": "other.wasm", "content": ""}),
        ".",
        ".",
    )
    .ok();

    project.write("toolcell.toml", "not toml");
    let broken = project.run(&[
        "tool:list",
        "--plugin",
        "builtin:files",
        "--allow-read",
        ".",
    ]);
    assert_contains(
        &broken.refused(),
        &["cannot tell which files the project in", "not valid TOML"],
    );
    project
        .run(&[
            "tool:list",
            "--plugin",
            "builtin:files",
            "--allow-read",
            "../outside",
        ])
        .success();
}

/// These need git.
mod external {
    use super::*;

    /// A repository made by the real git, with one commit on the branch `fix/config`.
    fn repository(table: &str) -> Project {
        let project = Project::with("probe", table);
        project.write(".env", "KEY=1");
        let identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"];
        for command in [
            &["init", "-b", "fix/config"][..],
            &["add", ".env"],
            &["commit", "-m", "first"],
        ] {
            project
                .finish(
                    project
                        .program(system_program("git"))
                        .args(identity)
                        .args(command),
                )
                .success();
        }
        project
    }

    #[test]
    fn committed_contents_are_closed_until_a_grant_names_them() {
        let project = repository("read = ['.', '.git']");
        let object = project.files_under(".git/objects").remove(0);
        let open = || project.guest_steps(json!([{"open-at": [object, ["read"]]}]));
        open().denied("protected");
        project.guest_list(".git/objects").denied("protected");
        assert_eq!(
            project.guest_read(".git/HEAD").ok(),
            "ref: refs/heads/fix/config\n"
        );

        project.configure("probe", "read = ['.', '.git/objects']");
        open().denied("untrusted");
        assert_contains(
            &project.run(&["policy:trust", "--yes"]).success().stderr,
            &["holds every committed file"],
        );
        open().ok();
    }

    #[test]
    fn granting_committed_contents_says_what_they_hold() {
        let project = repository("");
        let grant = |path| {
            project
                .run(&["policy:grant", "probe", "--allow-read", path])
                .success()
                .stdout
        };
        assert_contains(&grant(".git/objects"), &["holds every committed file"]);
        assert_eq!(grant(".git/refs"), "granted read .git/refs\n");
    }

    #[test]
    fn a_branch_may_have_the_name_of_a_closed_file() {
        let project = repository("read = ['.']");
        project.guest_read(".git/refs/heads/fix/config").ok();
        project.guest_read(".git/logs/refs/heads/fix/config").ok();
        project.guest_read(".git/config").denied("protected");
    }
}

#[test]
fn what_a_project_below_the_grant_closes_stays_closed() {
    let project = Project::with("probe", "write = ['.']");
    let secret =
        "secrets.a = { from-file = 'token.txt', send-to = 'http://127.0.0.1:1', header = 'a' }";
    project.write(
        "sub/toolcell.toml",
        format!("[plugins.p]\nsource = 'p.wasm'\n{secret}"),
    );
    project.write("sample/toolcell.toml", "not toml");
    for path in ["sub/token.txt", "sub/token.txt~", "sub/.token.txt.swp"] {
        project.write(path, "fake-token");
        project.guest_read(path).denied("protected");
    }
    project.guest_write("sub/p.wasm").denied("protected");
    project.guest_rename("sub", "moved").denied("protected");
    for path in ["sub/notes.txt~", "sample/token.txt"] {
        project.guest_write(path).ok();
    }
}
