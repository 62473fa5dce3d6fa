//! Getting a plugin's code when the cache is damaged, locked or cannot be run from.

use std::fs::{self, File};

use serde_json::json;

use super::{answering, with_guest};
use crate::support::{Project, assert_contains, text_of};

const CODE: &str = "../toolcell-home/cache/v1/code";
/// Enough data for the code to be mapped, and not copied.
const LARGE: usize = 9 << 20;

fn code_of(project: &Project) -> String {
    let files = project.files_under(CODE);
    let code = files.iter().find_map(|path| path.strip_suffix(".seal"));
    code.unwrap().to_owned()
}

#[test]
fn code_that_is_cut_short_or_overwritten_under_a_server_kills_nothing() {
    for data_bytes in [100_000, LARGE] {
        let project = with_guest(&answering(7, data_bytes), "");
        let mut client = project.serve(&[]);
        let mut answer = || text_of(&client.call("run", json!({}))).to_owned();
        let first = answer();
        assert_contains(&first, &["7"]);
        let code = code_of(&project);
        let size = fs::metadata(&code).unwrap().len() as usize;
        for contents in [vec![0; size], Vec::new()] {
            fs::write(&code, contents).unwrap();
            assert_eq!(answer(), first);
        }
        fs::remove_dir_all(project.path(CODE)).unwrap();
        assert_eq!(answer(), first);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn only_large_code_is_mapped_from_its_file() {
    for (data_bytes, is_mapped) in [(100_000, false), (LARGE, true)] {
        let project = with_guest(&answering(7, data_bytes), "");
        let project = project.with_env("TOOLCELL_TOKEN", "token-of-the-tests");
        let server = crate::support::HttpServer::serve(&project);
        server.client("token-of-the-tests").call("run", json!({}));
        let maps =
            fs::read_to_string(format!("/proc/{}/maps", server.pid().as_raw_nonzero())).unwrap();
        assert_eq!(maps.contains(&code_of(&project)), is_mapped);
    }
}

#[test]
fn a_stopped_process_that_is_compiling_blocks_nobody() {
    let project = with_guest(&answering(1, 0), "");
    project.tools();
    let (locks, entries): (Vec<_>, Vec<_>) = (project.files_under("../toolcell-home/cache"))
        .into_iter()
        .partition(|path| path.ends_with(".lock"));
    let [lock] = locks.try_into().unwrap();
    let held = File::open(lock).unwrap();
    held.lock().unwrap();
    entries
        .iter()
        .for_each(|path| fs::remove_file(path).unwrap());
    assert_eq!(project.call("run", json!({})).ok(), 1);
}

#[test]
fn a_cache_key_that_could_not_be_had_is_asked_for_again() {
    let directory = tempfile::TempDir::new().unwrap();
    let home = toolcell_store::Home::under(directory.path()).unwrap();
    let cache = toolcell_store::Cache::new(&home);
    fs::write(&home.data, "in the way of the directory").unwrap();
    let error = cache.write("entry", b"text").unwrap_err();
    assert_contains(&error.to_string(), &["cannot create"]);
    fs::remove_file(&home.data).unwrap();
    cache.write("entry", b"text").unwrap();
    assert_eq!(cache.read("entry").unwrap(), b"text");
}

#[test]
fn exceptions_and_externref_are_refused_with_the_way_round() {
    let list = |items: &str| {
        let guest = format!(
            r#"(component
                (core module $module {items} (func (export "run")))
                (core instance $guest (instantiate $module))
                (func (export "run") (canon lift (core func $guest "run"))))"#
        );
        with_guest(&wat::parse_str(guest).unwrap(), "").run(&["tool:list"])
    };
    for (items, advice) in [
        ("(tag $e) (func (throw $e))", "-fno-exceptions"),
        ("(func (try_table))", "-fno-exceptions"),
        ("(func (param externref))", "build it for linear memory"),
    ] {
        assert_contains(&list(items).refused(), &["toolcell does not run", advice]);
    }
    list("(func (param funcref))").success();
}

/// This needs `unshare` and `mount`, and a kernel that lets a user have mounts of their own.
#[cfg(target_os = "linux")]
mod external {
    use super::*;
    use crate::support::system_program;

    #[test]
    fn code_runs_from_a_noexec_file_system() {
        for data_bytes in [0, LARGE] {
            let project = with_guest(&answering(7, data_bytes), "");
            let script = r#"mount -t tmpfs -o noexec none "$TOOLCELL_HOME" && "$0" tool:list >&2 && "$0" tool:call run --json"#;
            let mut command = project.program(system_program("unshare"));
            command.args([
                "--map-root-user",
                "--mount",
                "sh",
                "-c",
                script,
                Project::binary(),
            ]);
            assert_eq!(project.finish(&mut command).outcome().ok(), 7);
        }
    }
}
