//! toolcell's data is deleted, replaced, damaged or on the wrong kind of disk.

use std::fs::{self, File};

use serde_json::json;

use super::{readiness, team};
use crate::support::{HttpServer, Project, assert_contains, total};

const DATA: &str = "../toolcell-home/data";

fn stored_total(project: &Project) -> u64 {
    let outcome = project.call("peek", json!({"add": 0}));
    outcome.ok()["total"].as_u64().unwrap()
}

fn copy(project: &Project, from: &str, to: &str) {
    project
        .finish(project.program("cp").args(["-a", from, to]))
        .success();
}

fn database(project: &Project) -> String {
    let files = project.files_under(&format!("{DATA}/state"));
    files
        .into_iter()
        .find(|file| file.ends_with(".db"))
        .unwrap()
}

#[test]
fn nothing_changes_while_the_data_is_gone_and_a_restored_copy_is_used() {
    let project = team("contract", "write = ['.']\nstate = true");
    let mut client = project.serve(&[]);
    let server = HttpServer::serve(&project);
    let change = |path| json!({"add": 1, "write": path});
    assert_eq!(total(&client.call("anything", change("a"))), 1);
    copy(&project, DATA, "../backup");
    assert_eq!(total(&client.call("anything", change("a"))), 2);

    fs::remove_dir_all(project.path(DATA)).unwrap();
    let refusal = client.call_error("anything", change("refused"));
    assert_contains(&refusal, &["is gone", "restore toolcell's data directory"]);
    assert_contains(&client.call_error("peek", json!({"add": 0})), &["is gone"]);
    assert_eq!(
        (readiness(&server), project.exists("refused")),
        (503, false)
    );

    let _ = fs::remove_dir_all(project.path(DATA));
    copy(&project, "../backup", DATA);
    assert_eq!(total(&client.call("anything", change("b"))), 2);
    assert_eq!((readiness(&server), stored_total(&project)), (200, 2));

    // This time the server never sees the directory missing.
    fs::rename(project.path(DATA), project.beside("replaced")).unwrap();
    copy(&project, "../backup", DATA);
    assert_eq!(total(&client.call("anything", json!({"add": 10}))), 11);
    client.close();
    assert_eq!(stored_total(&project), 11);
}

#[test]
fn damaged_state_is_reported_with_its_remedy() {
    for length in [100, 5000] {
        let project = Project::with("contract", "state = true");
        project.call("keep", json!({"add": 1})).ok();
        let file = File::options().write(true).open(database(&project));
        file.unwrap().set_len(length).unwrap();
        let mut client = project.serve(&[]);
        let failure = client.call_error("keep", json!({"add": 1}));
        assert_contains(
            &failure,
            &[&database(&project), "restore it from a backup, or move it"],
        );

        fs::remove_file(database(&project)).unwrap();
        assert_eq!(total(&client.call("keep", json!({"add": 5}))), 5);
    }
}

#[test]
fn deleted_state_is_in_no_file() {
    let project = Project::with("contract", "state = true");
    let holders = |text: &str| {
        let holds =
            |file: &String| String::from_utf8_lossy(&fs::read(file).unwrap()).contains(text);
        let files = project.files_under(&format!("{DATA}/state"));
        files.into_iter().filter(holds).count()
    };
    // While a server has the database open, its write-ahead log stays too.
    let mut client = project.serve(&[]);
    client.call("keep", json!({"add": 7_000_000_001_u64}));
    client.call("keep", json!({"add": 1}));
    assert_eq!(holders("7000000002"), 1);
    project
        .run(&["plugin:remove", "contract", "--only-state"])
        .success();
    assert_eq!(holders("700000000"), 0);
    assert_eq!(total(&client.call("keep", json!({"add": 1}))), 1);
}

/// These need strace.
mod external {
    use super::*;
    use crate::support::{Run, system_program};

    fn traced(project: &Project, options: &[&str], arguments: &[&str]) -> (Run, String) {
        let trace = project.beside("trace");
        let mut strace = project.program(system_program("strace"));
        strace.args(["-fqqy", "-o", &trace]).args(options);
        let run = project.finish(strace.arg(Project::binary()).args(arguments));
        (run, fs::read_to_string(trace).unwrap())
    }

    /// The paths that were synced, in order, with `rename` for each rename between them.
    fn syncs(project: &Project, arguments: &[&str]) -> Vec<String> {
        let calls = "trace=fsync,fdatasync,?rename,?renameat,renameat2";
        let (run, trace) = traced(project, &["-e", calls], arguments);
        run.success();
        let step = |line: &str| match line.split_once("sync(") {
            Some((_, rest)) => Some(rest.split(['<', '>']).nth(1)?.to_owned()),
            None => (line.contains("rename") && !line.contains("cache")).then(|| "rename".into()),
        };
        trace.lines().filter_map(step).collect()
    }

    #[test]
    fn data_on_a_network_file_system_is_refused() {
        let project = Project::with("probe", "");
        // This overwrites the type of file system that the kernel reports, with that of NFS and then of XFS.
        let on = |kind: &str| {
            let inject = format!("inject=fstatfs:poke_exit=@arg2={kind}00000000");
            traced(
                &project,
                &["-e", "trace=fstatfs", "-e", &inject],
                &["tool:list"],
            )
            .0
        };
        assert_contains(
            &on("69690000").refused(),
            &["network file system", "TOOLCELL_HOME"],
        );
        on("42534658").success();
    }

    #[test]
    fn a_revoked_grant_is_on_the_disk_when_the_command_ends() {
        let project = Project::with("probe", "read = ['../outside']");
        project.run(&["policy:trust", "--yes"]).success();
        let steps = syncs(
            &project,
            &["policy:revoke", "probe", "--allow-read", "../outside"],
        );
        let after_renames = steps.windows(2).filter(|pair| pair[0] == "rename");
        let mut synced: Vec<_> = after_renames.map(|pair| pair[1].clone()).collect();
        synced.sort();
        synced.dedup();
        let approvals = project.beside("toolcell-home/data/approvals");
        assert_eq!(synced, [project.root.clone(), approvals]);
        assert_ne!(steps.last().unwrap(), "rename");
    }

    #[test]
    fn a_commit_is_on_the_disk_before_its_reply_and_one_rename_has_no_journal() {
        let project = Project::with("probe", "write = ['t']\n[history]\nkeep = '0s'");
        project.write("t/a", "old");
        project.mkdir(&format!("{DATA}/commits"));
        project.guest_write("t/a").ok();
        let names = |arguments: &[&str]| {
            let name = |step: String| match step.rsplit('/').next().unwrap() {
                _ if step.contains(".toolcell-commit-") => "file".to_owned(),
                name if name.len() == 16 => "its-folder".to_owned(),
                name => name.to_owned(),
            };
            let steps = syncs(&project, &[&["tool:call"], arguments].concat());
            Vec::from_iter(steps.into_iter().map(name)).join(" ")
        };
        // The first rename takes the draft out of toolcell's data, to a holding name.
        assert_eq!(
            names(&["write_file", "path=t/a", "text=new"]),
            "rename file rename rename t"
        );
        assert_eq!(
            names(&["write_file", "path=t/b", "text=new"]),
            "file rename t"
        );
        assert_eq!(names(&["rename_path", "path=t/b", "to=t/c"]), "rename t");
        assert_eq!(names(&["remove_file", "path=t/c"]), "rename t");
        assert_eq!(
            names(&["write_many", "directory=t", "count=2"]),
            "file file log its-folder rename commits rename rename t log"
        );
        project.write("t/tree/deep/file", "");
        assert_eq!(
            names(&["remove_tree", "path=t/tree"]),
            "log its-folder rename commits rename t log"
        );
        // The history takes the old file with one more rename. SQLite syncs its own files as it opens and closes them.
        project.configure("probe", "write = ['t']");
        let steps = names(&["write_file", "path=t/a", "text=kept"]);
        let ours = steps
            .split(' ')
            .filter(|it| ["rename", "file", "log", "t"].contains(it));
        assert_eq!(
            Vec::from_iter(ours).join(" "),
            "rename file rename rename rename t"
        );
    }
}
