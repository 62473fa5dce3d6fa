//! What earlier releases stored opens whole.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::{McpClient, Project, assert_contains, call_of};

/// The project of `compat/stored-0.1`, with its data where that release kept it.
pub fn frozen_project() -> Project {
    let project = Project::new();
    let (data, key) = (
        "../toolcell-home/data",
        hex::encode(Sha256::digest(&project.root)),
    );
    for (from, to) in [
        ("sampler-1.0.0.wasm", "sampler-1.0.0.wasm"),
        ("echo-1.0.0.wasm", "echo.wasm"),
        ("stored-0.1/toolcell.toml", "toolcell.toml"),
        ("stored-0.1/toolcell.lock", "toolcell.lock"),
        ("stored-0.1/conversation.json", "conversation.json"),
        (
            "stored-0.1/approvals.json",
            &format!("{data}/approvals/{key}.json"),
        ),
        (
            "stored-0.1/audit.jsonl",
            &format!("{data}/audit/{key}/audit.jsonl"),
        ),
        ("stored-0.1/state.db", &format!("{data}/state/state.db")),
    ] {
        project.write(
            to,
            fs::read(format!(
                "{}/tests/compat/{from}",
                env!("CARGO_MANIFEST_DIR")
            ))
            .unwrap(),
        );
    }
    project
}

#[test]
fn pins_approvals_and_state_still_hold() {
    let project = frozen_project();
    assert_eq!(
        project
            .call_with("plain_echo", json!({"text": "hi"}), &["--locked"])
            .ok(),
        "hi"
    );
    assert_eq!(
        project.call_with("show", json!({}), &["--locked"]).ok()["pinned"],
        json!(["old"])
    );
    let listed = project.run(&["plugin:list", "--json"]).success().json();
    for plugin in [&listed[0], &listed[1]] {
        assert_eq!(
            (&plugin["status"], &plugin["waiting"]),
            (&json!("pinned"), &json!([]))
        );
    }
}

#[test]
fn an_older_approval_lets_no_request_go_while_a_move_waits() {
    let usable = |addition: &str| {
        let project = frozen_project();
        project.write("toolcell.toml", project.read("toolcell.toml") + addition);
        let tools = project.tools();
        let echo = tools.iter().find(|tool| tool["name"] == "plain_echo");
        echo.unwrap()["open_world"] == true
    };
    assert!(usable(""));
    assert!(!usable(
        "origins.'https://other.example' = 'https://api.example.com/v1'"
    ));
}

#[test]
fn a_kept_result_is_still_given_and_goes_with_its_state() {
    let project = frozen_project();
    project.write(
        "../toolcell-home/data/state/state.db",
        include_bytes!("compat/kept-0.1/state.db"),
    );
    let mut client = McpClient::connect(project.command(&["mcp:serve"]));
    let mut pin_again = || {
        client.request(
            "tools/call",
            call_of("pin", json!({"value": "kept"}), Some(json!("one"))),
        );
        project.call("show", json!({})).ok()["pinned"].clone()
    };
    assert_eq!(pin_again(), json!(["old", "kept"]));
    project
        .run(&["plugin:remove", "sampler", "--only-state"])
        .success();
    assert_eq!(pin_again(), json!(["kept"]));
}

#[test]
fn the_notes_on_a_killed_call_still_become_its_record() {
    let project = Project::with("probe", "");
    let running = format!(
        "../toolcell-home/data/audit/{}/running",
        hex::encode(Sha256::digest(&project.root))
    );
    project.write(
        &format!("{running}/call-frozen"),
        include_str!("compat/running-call-v1"),
    );
    project.write(&format!("{running}/call-with-no-note"), "");
    let record = project.run(&["audit:show", "--json"]).success().json();
    assert_eq!(project.files_under(&running), [""; 0]);
    assert_eq!(
        (&record["error"], &record["written"]),
        (&json!("uncertain"), &json!(["/frozen/a"]))
    );
    assert_eq!(
        record["requests"],
        json!(["GET http://127.0.0.1:8080/silent"])
    );
}

#[test]
fn the_audit_log_is_still_read() {
    let shown = frozen_project().run(&["audit:show", "--json"]).success();
    assert_eq!((shown.stdout.lines().count(), &*shown.stderr), (4, ""));
    assert_contains(
        &shown.stdout,
        &[r#""state_changed":true"#, r#""resource":"/frozen""#],
    );
}

#[test]
fn an_interrupted_commit_is_still_undone() {
    let project = frozen_project();
    let mut journal =
        include_str!("compat/stored-0.1/journal.json").replace("/frozen/t", &project.path("t"));
    // The tree as the kill left it. Inode numbers cannot be chosen, so the journal gets today's.
    let holding = |number| format!("t/.toolcell-commit-P8K8yELj1hGTjA6g-{number}");
    let mut renumber = |path: &str, inode| {
        let now = fs::metadata(project.path(path)).unwrap().ino();
        journal = journal.replace(&format!("\"inode\":{inode}"), &format!("\"inode\": {now}"));
    };
    for (path, text, inode, modified) in [
        (
            holding(2),
            "deleted",
            10019177,
            Duration::new(1798280331, 716723177),
        ),
        (
            holding(3),
            "edited",
            10019176,
            Duration::new(1798280331, 716723177),
        ),
        (
            holding(5),
            "xxx",
            10019008,
            Duration::new(1798280334, 315313855),
        ),
        (
            "t/edited".into(),
            "xxxted",
            10019243,
            Duration::new(1798280334, 314903846),
        ),
    ] {
        project.write(&path, text);
        let file = File::open(project.path(&path)).unwrap();
        file.set_permissions(Permissions::from_mode(0o644)).unwrap();
        file.set_modified(UNIX_EPOCH + modified).unwrap();
        renumber(&path, inode);
    }
    project.write("t/e/moved", "moved");
    renumber("t/e", 10019173);
    project.write(
        "../toolcell-home/data/commits/P8K8yELj1hGTjA6g/applying",
        journal,
    );

    assert_eq!(project.run(&["tool:list"]).success().stderr, "");
    for (path, text) in [
        ("t/d/moved", "moved"),
        ("t/deleted", "deleted"),
        ("t/edited", "edited"),
    ] {
        assert_eq!(project.read(path), text);
    }
    assert_eq!(project.files_under("t").len(), 3);
}

#[test]
fn a_version_3_journal_is_still_settled() {
    let project = frozen_project();
    let here = |stored: &str| stored.replace("/frozen", &project.root);
    let mut journal = here(include_str!("compat/journal-3.json"));
    let tree = project.path("t/.toolcell-commit-nnBhTAVXel6zqejC-1");
    project.write("t/.toolcell-commit-nnBhTAVXel6zqejC-1/deep/file", "text");
    let file = File::open(format!("{tree}/deep/file")).unwrap();
    file.set_permissions(Permissions::from_mode(0o644)).unwrap();
    let modified = UNIX_EPOCH + Duration::new(1798577923, 380535982);
    file.set_modified(modified).unwrap();
    for (below, inode) in [
        ("", 10669534),
        ("/deep", 10669535),
        ("/deep/file", 10669537),
    ] {
        let now = fs::metadata(format!("{tree}{below}")).unwrap().ino();
        journal = journal.replace(&format!("\"inode\":{inode}"), &format!("\"inode\": {now}"));
    }
    project.write(
        "../toolcell-home/data/commits/nnBhTAVXel6zqejC/done",
        journal,
    );
    assert_eq!(project.run(&["tool:list"]).success().stderr, "");
    assert_eq!(fs::read_dir(project.path("t")).unwrap().count(), 0);
}

#[test]
fn a_commit_in_a_version_1_log_is_still_undone() {
    let project = frozen_project();
    let frozen = include_str!("compat/commit-log-1");
    assert_eq!(toolcell_broker::files::check_log(frozen.as_bytes()), Ok(1));
    let mut log = frozen.replace("/frozen", &project.root);
    for (path, inode, nanoseconds) in [
        ("t/0", 1343493, 117389078),
        (
            "t/.toolcell-commit-8okJhslD7UJzRxNF-0-2",
            1343494,
            119828702,
        ),
    ] {
        project.write(path, "0");
        let file = File::open(project.path(path)).unwrap();
        file.set_permissions(Permissions::from_mode(0o644)).unwrap();
        let modified = UNIX_EPOCH + Duration::new(1798621784, nanoseconds);
        file.set_modified(modified).unwrap();
        let now = file.metadata().unwrap().ino();
        log = log.replace(&format!("\"inode\":{inode}"), &format!("\"inode\": {now}"));
    }
    let with_new_checksum = |line: &str| match line.split_at(17) {
        _ if line.starts_with('{') => format!("{line}\n"),
        (_, json) => format!("{} {json}\n", &hex::encode(Sha256::digest(json))[..16]),
    };
    let log: String = log.lines().map(with_new_checksum).collect();
    project.write("../toolcell-home/data/commits/8okJhslD7UJzRxNF/log", log);
    assert_eq!(project.run(&["tool:list"]).success().stderr, "");
    assert_eq!(fs::read_dir(project.path("t")).unwrap().count(), 0);
}

#[test]
fn a_projects_own_database_opens_and_the_shared_one_gives_its_rows_up() {
    let project = frozen_project();
    let own = hex::encode(Sha256::digest("frozen"));
    let own = format!("../toolcell-home/data/state/{own}.db");
    let pinned = || project.call("show", json!({})).ok()["pinned"].take();
    assert_eq!(pinned(), json!(["old"]));
    fs::remove_file(project.path(&own)).unwrap();
    assert_eq!(pinned(), json!([]));
    project.write(&own, include_bytes!("compat/project-state-1.db"));
    assert_eq!(pinned(), json!(["own"]));
}

#[test]
fn version_2_approvals_still_hold() {
    let project = frozen_project();
    let frozen = |name| {
        fs::read_to_string(format!(
            "{}/tests/compat/approvals-v2/{name}",
            env!("CARGO_MANIFEST_DIR")
        ))
        .unwrap()
    };
    let stored = project
        .files_under("../toolcell-home/data/approvals")
        .remove(0);
    fs::write(
        stored,
        frozen("approvals.json").replace("/frozen/", &project.beside("")),
    )
    .unwrap();
    project.write("toolcell.toml", frozen("toolcell.toml"));
    project.write("docs/a.txt", "text");
    let waiting = || project.run(&["policy:trust", "--json"]).json()["waiting"].take();
    assert_eq!(waiting(), json!([]));

    project.write(
        "toolcell.toml",
        frozen("toolcell.toml").replace("ask = true", ""),
    );
    assert_eq!(waiting()[0]["loosened"], "`tools.echo`");
}

#[test]
fn a_frozen_history_is_undone_and_its_log_is_searched_across_a_move() {
    let project = frozen_project();
    let (data, key) = (
        "../toolcell-home/data",
        hex::encode(Sha256::digest(&project.root)),
    );
    let id = hex::encode(Sha256::digest("frozen"));
    for old in ["state", "audit", "approvals"] {
        fs::remove_dir_all(project.path(&format!("{data}/{old}"))).unwrap();
    }
    let sample = format!("{}/tests/compat/history-1", env!("CARGO_MANIFEST_DIR"));
    for (from, to) in [
        ("toolcell.toml", "toolcell.toml".into()),
        ("state.db", format!("{data}/state/{id}.db")),
        ("history", format!("{data}/history/{key}")),
        ("audit", format!("{data}/audit/{key}")),
    ] {
        project.mkdir(to.rsplit_once('/').unwrap_or_default().0);
        let mut copy = project.program("cp");
        project
            .finish(copy.args(["-R", &format!("{sample}/{from}"), &to]))
            .success();
    }
    // Git keeps neither an empty folder nor a file's time.
    project.mkdir(&format!(
        "{data}/history/{key}/files/485ac0df3344a168-0/empty"
    ));
    for (path, text) in [("t/edited", "new"), ("t/b", "moved\n")] {
        project.write(path, text);
        let file = File::open(project.path(path)).unwrap();
        file.set_permissions(Permissions::from_mode(0o644)).unwrap();
        file.set_modified(UNIX_EPOCH + Duration::new(1798692890, 749261831))
            .unwrap();
    }

    let logged = project.run(&["audit:show"]).success().stdout;
    assert_contains(
        &logged,
        &[
            "changed   t/edited",
            "unanswered",
            "undid     80d958e1",
            "files: granted read",
        ],
    );
    assert_eq!(
        project.call("show", json!({})).ok()["pinned"],
        json!(["own"])
    );
    for _ in 0..4 {
        project.run(&["change:undo"]).success();
    }
    assert_eq!(project.call("show", json!({})).ok()["pinned"], json!([]));
    assert_eq!(
        ["t/edited", "t/a", "t/d/inner"].map(|it| project.read(it)),
        ["old\n", "moved\n", "inner\n"]
    );
    assert!(project.exists("t/d/empty") && !project.exists("t/b"));
}
