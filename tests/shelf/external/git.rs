//! `builtin:git`, against the real git.

mod history;
mod secrecy;
mod working_tree;

use crate::shelf::*;
use crate::support::system_program;

const GRANT: &str = "read = ['.', '.git/objects']";

/// Runs a script in the project. Its `commit MESSAGE` commits everything, a minute after the last commit.
#[track_caller]
fn sh(project: &Project, script: &str) -> String {
    let clock = project.beside("clock");
    let prelude = format!(
        r#"export GIT_CONFIG_NOSYSTEM=1 GIT_AUTHOR_NAME='Zoë A' GIT_COMMITTER_NAME=C EMAIL=a@example.com
        tick() {{ echo >>'{clock}'; now="$((1700000000 + 60 * $(wc -l <'{clock}'))) +0130"; export GIT_AUTHOR_DATE=$now GIT_COMMITTER_DATE=$now; }}
        commit() {{ tick; git add -A; git commit -q --allow-empty -m "$1"; }}"#
    );
    system_program("git");
    let mut bash = project.program("bash");
    project
        .finish(bash.args(["-ec", &format!("{prelude}\n{script}")]))
        .success()
        .stdout
}

/// A project that is a new repository, in which `script` has run.
fn repository(script: &str) -> Project {
    let project = project_with("git", GRANT);
    sh(
        &project,
        &format!("git init -q -b main; echo 'toolcell.*' >.git/info/exclude\n{script}"),
    );
    project
}

#[track_caller]
fn whole(project: &Project, tool: &str, arguments: Value) -> String {
    all_pages(project, tool, arguments).0
}

/// git's diff, without what ours leaves out: the ids, the likeness of a rename, and the function after a hunk's numbers.
fn gits_diff(project: &Project, arguments: &str) -> String {
    let diff = sh(
        project,
        &format!("git -c core.quotepath=off diff {arguments}"),
    );
    let lines = diff
        .split_inclusive('\n')
        .filter(|line| !line.starts_with("index ") && !line.starts_with("similarity "));
    let lines = lines.map(|line| match line.split_once(" @@") {
        Some((numbers, _)) if line.starts_with("@@") => format!("{numbers} @@\n"),
        _ => line.replace("\t\n", "\n"),
    });
    Some(String::from_iter(lines))
        .filter(|diff| !diff.is_empty())
        .unwrap_or("No differences.".into())
}

#[track_caller]
fn assert_same_log(project: &Project, arguments: Value, gits: &str) {
    let expected = sh(
        project,
        &format!("git log --abbrev=12 --format='%h %ai %an: %s' {gits}"),
    );
    let expected = if expected.is_empty() {
        "No commits."
    } else {
        &expected
    };
    assert_eq!(
        whole(project, "git_log", arguments),
        expected,
        "git log {gits}"
    );
}

#[track_caller]
fn assert_same_status(project: &Project) {
    let expected = sh(
        project,
        "git -c core.quotepath=off --no-optional-locks status --short --branch",
    )
    .replace('"', "");
    assert_eq!(whole(project, "git_status", json!({})), expected);
}

#[test]
fn what_cannot_be_read_is_an_error_that_says_so() {
    let failure =
        |script: &str, tool, arguments| repository(script).call(tool, arguments).error("failed");
    let sha256 = failure(
        "rm -rf .git; git init -q --object-format=sha256; commit a",
        "git_log",
        json!({}),
    );
    assert_contains(&sha256, &["SHA-256"]);
    let split = failure(
        "touch a; commit a; git update-index --split-index",
        "git_status",
        json!({}),
    );
    assert_contains(&split, &["split index"]);

    let pointer = r"printf 'version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n' >big; commit a";
    let lfs = repository(pointer);
    assert_contains(
        &lfs.call("git_show", json!({"revision": "HEAD", "path": "big"}))
            .error("failed"),
        &["Git LFS"],
    );
    assert_contains(
        &whole(&lfs, "git_show", json!({"revision": "HEAD"})),
        &["[big is stored in Git LFS"],
    );

    let partial = repository(
        "echo one >a; commit one; echo two >a; commit two; git config uploadpack.allowfilter true; mv .git ../outside/origin
         git clone -q --filter=blob:none file://$PWD/../outside/origin ../outside/clone; mv ../outside/clone/.git .",
    );
    let old = partial.call("git_show", json!({"revision": "HEAD~", "path": "a"}));
    assert_contains(&old.error("failed"), &["partial clone"]);
    assert_same_log(&partial, json!({}), "");

    let damaged = "seq 1000 >a; commit a; git gc -q; pack=$(ls .git/objects/pack/*.pack); chmod +w $pack; truncate -s 400 $pack";
    assert_contains(
        &failure(damaged, "git_show", json!({"revision": "HEAD"})),
        &["damaged"],
    );
}

#[test]
fn the_objects_have_to_be_granted_by_name() {
    let project = repository("commit one");
    configure(&project, "git", "read = ['.']");
    let denial = project.call("git_log", json!({})).denied("protected");
    project.run_fix(&denial);
    assert_same_log(&project, json!({}), "");

    let elsewhere = project_with("git", "read = ['.']");
    assert_contains(
        &elsewhere.call("git_status", json!({})).error("failed"),
        &["no git repository"],
    );
}

#[test]
fn no_hook_filter_or_program_runs() {
    let project = repository(
        "echo one >a; echo '* filter=f diff=d' >.gitattributes; commit one; echo two >a
         for key in filter.f.clean diff.d.textconv diff.external core.fsmonitor core.pager; do git config $key 'touch ran'; done",
    );
    assert_contains(
        &whole(&project, "git_status", json!({})),
        &[" M a\n", "filter \"f\" is not run"],
    );
    assert_contains(
        &whole(&project, "git_diff", json!({})),
        &["[a is stored through the filter \"f\""],
    );
    assert!(!project.exists("ran"));
}
