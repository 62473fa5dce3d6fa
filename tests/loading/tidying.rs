//! What nothing needs is removed from the data and the cache, and nothing else is.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use serde_json::json;
use toolcell_store::Digest;

use super::{answering, replace, with_guest};
use crate::sources::mock::Mock;
use crate::support::{Project, assert_contains, text_of};

const HOME: &str = "../toolcell-home";

/// Makes everything in the home look as if it had been written so many days earlier.
fn let_days_pass(project: &Project, days: u64) {
    for path in project.files_under(HOME) {
        let file = File::open(path).unwrap();
        let written = file.metadata().unwrap().modified().unwrap();
        file.set_modified(written - Duration::from_secs(days * 86_400))
            .unwrap();
    }
}

/// The names of the home's directories that hold something of this component.
fn traces(project: &Project, component: &[u8]) -> Vec<&'static str> {
    let (files, digest) = (project.files_under(HOME), Digest::of(component).hex());
    let holds = |directory: &&str| {
        let is_in = |path: &&String| path.contains(&format!("/{directory}/"));
        files
            .iter()
            .filter(is_in)
            .any(|path| path.contains(&digest))
    };
    ["plugins", "code", "descriptions"]
        .into_iter()
        .filter(holds)
        .collect()
}

const EVERYWHERE: [&str; 3] = ["plugins", "code", "descriptions"];

/// Runs a command in another project with the same home. That project is in `../DIRECTORY`.
fn run_in(project: &Project, directory: &str, arguments: &[&str]) -> String {
    let root = project.beside(directory);
    let arguments = [arguments, &["--project-root", &root]].concat();
    project.run(&arguments).success().stdout
}

fn pin_in(project: &Project, directory: &str, source: &str) {
    let file = format!("version = 1\n[plugins.guest]\nsource = '{source}'");
    project.write(&format!("../{directory}/toolcell.toml"), file);
    run_in(project, directory, &["plugin:sync"]);
}

#[test]
fn an_old_build_goes_after_a_week_and_the_current_one_stays() {
    let (old, new) = (answering(1, 0), answering(2, 0));
    let project = with_guest(&old, "pin = false");
    project.tools();
    project.write("guest.wasm", &new);
    project.tools();
    let_days_pass(&project, 6);
    project.tools();
    assert_eq!(traces(&project, &old), EVERYWHERE);

    // As an earlier release would have left it.
    let outdated = format!("{HOME}/cache/v1/code/{}-0", Digest::of(&new).hex());
    for path in [outdated.clone(), format!("{outdated}.seal")] {
        project.write(&path, "code");
        let file = File::open(project.path(&path)).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(30 * 86_400))
            .unwrap();
    }
    let_days_pass(&project, 2);
    project.tools();
    assert_eq!(traces(&project, &old), [""; 0]);
    assert!(!project.exists(&outdated) && !project.exists(&format!("{outdated}.seal")));
    let without_compiling = project.with_env("TOOLCELL_COMPILE_TIMEOUT", "1ms");
    assert_eq!(without_compiling.call("run", json!({})).ok(), 2);
}

#[test]
fn what_another_project_pins_runs_offline_even_if_that_has_moved() {
    let project = with_guest(&answering(1, 0), "");
    let (site, components) = (Mock::start(), [2, 3, 4].map(|answer| answering(answer, 0)));
    for (name, component) in ["stays", "moves", "drops"].into_iter().zip(&components) {
        site.serve(&format!("/{name}"), component);
        pin_in(&project, name, &site.url(&format!("/{name}")));
    }
    project.tools();
    site.answer("/", "404 Not Found", "");
    fs::rename(project.beside("moves"), project.beside("moved")).unwrap();
    run_in(&project, "drops", &["plugin:remove", "guest"]);

    let_days_pass(&project, 400);
    project.tools();
    assert_eq!(traces(&project, &components[2]), [""; 0]);
    assert_contains(&run_in(&project, "stays", &["tool:call", "run"]), &["2"]);
    assert_contains(&run_in(&project, "moved", &["tool:call", "run"]), &["3"]);
}

#[test]
fn what_a_running_server_uses_stays_until_it_has_ended() {
    let project = with_guest(&answering(1, 0), "");
    let served = answering(2, 0);
    project.write("served.wasm", &served);
    project.tools();
    let mut client = project.serve(&["--plugin", "served.wasm"]);
    replace(&project, "served.wasm", answering(3, 0));
    let_days_pass(&project, 30);
    project.tools();
    assert_eq!(traces(&project, &served), EVERYWHERE);
    assert_contains(text_of(&client.call("run", json!({}))), &["2"]);

    client.signal(rustix::process::Signal::KILL);
    drop(client);
    let_days_pass(&project, 30);
    project.tools();
    assert_eq!(traces(&project, &served), [""; 0]);
    assert_eq!(
        project.files_under(&format!("{HOME}/data/uses/v1/processes")),
        [""; 0]
    );
}

#[test]
fn a_copy_whose_uses_were_never_recorded_stays() {
    let (project, unknown) = (with_guest(&answering(1, 0), ""), answering(2, 0));
    let name = Digest::of(&unknown).hex();
    project.write(&format!("{HOME}/data/plugins/v1/{name}.wasm"), &unknown);
    project.tools();
    let_days_pass(&project, 400);
    project.tools();
    assert_eq!(traces(&project, &unknown), ["plugins"]);
}

#[test]
fn a_frozen_record_of_a_project_still_keeps_its_download() {
    let echo = include_bytes!("../compat/echo-1.0.0.wasm");
    let (project, name) = (with_guest(&answering(1, 0), ""), Digest::of(echo).hex());
    let record = format!("{HOME}/data/uses/v1/projects/frozen");
    project.write(&record, include_bytes!("../compat/known-project-v1"));
    project.write(&format!("{HOME}/data/plugins/v1/{name}.wasm"), echo);
    project.write(&format!("{HOME}/data/uses/v1/components/{name}"), "");
    let tidied = || {
        project.tools();
        let_days_pass(&project, 400);
        project.tools();
        traces(&project, echo)
    };
    assert_eq!(tidied(), ["plugins"]);
    fs::remove_file(project.path(&record)).unwrap();
    assert_eq!(tidied(), [""; 0]);
}

#[test]
fn old_drafts_memos_and_free_locks_go() {
    let project = with_guest(&answering(1, 0), "");
    project.tools();
    let in_home = |path: &str| format!("{HOME}/{path}");
    let old = [
        "data/.tmpAAAAAA",
        "data/plugins/v1/.tmpAAAAAA",
        "data/locks/free",
        "data/approvals/free.edit",
        "cache/v1/code/.tmpAAAAAA",
        "cache/v1/code/free.lock",
        "cache/v1/digests/memo",
    ]
    .map(in_home);
    let [held, new] = ["data/locks/held", "cache/v1/code/.tmpBBBBBB"].map(in_home);
    old.iter()
        .chain([&held])
        .for_each(|path| project.write(path, ""));
    let lock = File::open(project.path(&held)).unwrap();
    lock.lock().unwrap();
    let_days_pass(&project, 8);
    project.write(&new, "");
    project.tools();
    assert_eq!(old.iter().find(|path| project.exists(path)), None);
    assert!(project.exists(&held) && project.exists(&new));
}
