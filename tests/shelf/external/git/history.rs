//! `git_log`, `git_show`, `git_blame` and diffs between commits.

use super::*;
use crate::support::REPOSITORY;

const HISTORY: &str = "
    mkdir src; seq 100 >src/a; seq 200 260 >b; printf 'no end' >c; commit 'first'; git tag -a v1 -m release
    git switch -qc config; sed -i s/^50$/fifty/ src/a; commit 'on the side'; echo new >src/new; commit $'two\\nlines\\n\\nbody'
    git switch -q main; sed -i s/^5$/five/ src/a; chmod +x b; commit 'on main'
    tick; git merge -q --no-edit config
    git mv src/a 'src/é a'; echo 101 >>'src/é a'; git rm -q c; ln -s b link; commit 'rename'
    rm b; mkdir b; echo x >b/x; commit 'a file becomes a folder'";

/// Each line's commit, number and text.
fn gits_blame(project: &Project, arguments: &str) -> Vec<String> {
    let blame = sh(
        project,
        &format!(
            "git blame --root --line-porcelain {arguments} | grep -aE '^([0-9a-f]{{40}} |\t)'"
        ),
    );
    let lines = Vec::from_iter(blame.lines());
    let entries = lines.chunks(2).zip(1..);
    entries
        .map(|(pair, number)| format!("{:.12} {number}) {}", pair[0], &pair[1][1..]))
        .collect()
}

fn our_blame(project: &Project, arguments: Value) -> Vec<String> {
    let blame = whole(project, "git_blame", arguments);
    let line = |(line, number): (&str, u32)| {
        format!(
            "{line:.12}{}",
            &line[line.find(&format!(" {number}) ")).unwrap()..]
        )
    };
    blame.lines().zip(1..).map(line).collect()
}

fn assert_same_history(project: &Project) {
    assert_same_log(project, json!({"limit": 3}), "");
    for revision in [
        "config",
        "v1..HEAD~2",
        "HEAD~2^2..",
        "HEAD~3...config",
        "HEAD^^^2~1",
    ] {
        assert_same_log(project, json!({"revision": revision}), revision);
    }
    for path in ["src", "src/a", "./c", "b"] {
        assert_same_log(project, json!({"path": path}), &format!("-- {path}"));
    }
    for (from, to) in [
        ("v1", "HEAD~"),
        ("HEAD", "v1"),
        ("HEAD~2", "HEAD~1"),
        ("config", "config"),
    ] {
        assert_eq!(
            whole(project, "git_diff", json!({"from": from, "to": to})),
            gits_diff(project, &format!("{from} {to}"))
        );
    }
    let added = whole(
        project,
        "git_diff",
        json!({"from": "HEAD~3...config", "path": "src/a"}),
    );
    assert_eq!(added, gits_diff(project, "HEAD~3...config -- src/a"));
    assert_eq!(
        our_blame(project, json!({"path": "src/é a"})),
        gits_blame(project, "'src/é a'")
    );
    assert_eq!(
        our_blame(project, json!({"path": "src/a", "revision": "config"})),
        gits_blame(project, "config -- src/a")
    );

    let id = sh(project, "git rev-parse HEAD~2");
    let merge = whole(project, "git_show", json!({"revision": id[..7]}));
    assert_contains(
        &merge,
        &[
            &format!("commit {id}Merge: "),
            "Author: Zoë A <a@example.com>",
            &gits_diff(project, "HEAD~3 HEAD~2"),
        ],
    );
    assert_eq!(
        whole(project, "git_show", json!({"revision": "v1", "path": "c"})),
        "no end"
    );
    assert_eq!(
        whole(project, "git_show", json!({"revision": "v1:"})),
        "b\nc\nsrc/\n"
    );
    let names = whole(
        project,
        "git_show",
        json!({"revision": "HEAD~", "names_only": true}),
    );
    assert!(
        names.ends_with("\nD c\nA link\nR src/a -> src/é a\n"),
        "{names}"
    );
}

#[test]
fn loose_and_packed_objects_give_what_git_gives() {
    let project = repository(HISTORY);
    assert_same_history(&project);
    sh(&project, "git gc -q --aggressive");
    assert_same_history(&project);
    sh(
        &project,
        "git -c repack.useDeltaBaseOffset=false repack -qadf",
    );
    assert_eq!(
        whole(&project, "git_diff", json!({"from": "v1", "to": "HEAD"})),
        gits_diff(&project, "v1 HEAD")
    );
}

#[test]
fn a_wrong_revision_is_explained() {
    let project = repository(HISTORY);
    let log = |revision| project.call("git_log", json!({"revision": revision}));
    for revision in ["mian", "../config", "HEAD~x", "--all", "HEAD@{1}"] {
        assert_contains(
            &log(revision).error("invalid-arguments"),
            &["is not a revision", "config, main"],
        );
    }
    assert_contains(&log("v1~").error("failed"), &["no such parent"]);
    let missing = project.call("git_show", json!({"revision": "HEAD", "path": "c"}));
    assert_contains(&missing.error("failed"), &["c is not in the commit"]);
}

#[test]
fn a_shallow_clone_ends_where_it_ends() {
    let project = repository(&format!(
        "{HISTORY}; mv .git ../outside/origin; git clone -q --depth 2 file://$PWD/../outside/origin ../outside/clone; mv ../outside/clone/.git ."
    ));
    let log = whole(&project, "git_log", json!({}));
    assert_eq!(log.lines().count(), 2);
    assert!(
        log.ends_with("rename [This shallow clone ends here.]\n"),
        "{log}"
    );
    assert_eq!(
        our_blame(&project, json!({"path": "src/new"})),
        gits_blame(&project, "src/new")
    );
    assert_contains(
        &project
            .call("git_show", json!({"revision": "HEAD~2"}))
            .error("failed"),
        &["shallow clone"],
    );
    assert_same_status(&project);
}

#[test]
fn a_long_result_is_read_whole_in_pages() {
    let project = repository(
        "commit none; (seq 20000; head -c 90000 /dev/zero | tr '\\0' x; echo) >a; commit long",
    );
    let (diff, pages) = all_pages(&project, "git_diff", json!({"from": "HEAD~", "to": "HEAD"}));
    assert!(
        pages > 5 && diff == gits_diff(&project, "HEAD~ HEAD"),
        "{pages} pages"
    );
}

/// The tests may run in a copy that has no history, which then gets one commit.
#[test]
fn this_repository_reads_as_it_does_with_git() {
    let project = project_with("git", GRANT);
    sh(
        &project,
        &format!(
            "git init -q -b main; echo 'toolcell.*' >.git/info/exclude
             if git -c 'safe.directory=*' fetch -q --update-shallow '{REPOSITORY}' HEAD; then git reset -q --hard FETCH_HEAD
             else cp -R '{REPOSITORY}/src' .; commit copy; fi
             echo '// more' >>src/lib.rs"
        ),
    );
    let without_notes = |text: String| {
        String::from_iter(
            text.split_inclusive('\n')
                .filter(|line| !line.starts_with('[')),
        )
    };
    assert_eq!(
        without_notes(whole(&project, "git_status", json!({}))),
        "## main\n M src/lib.rs\n"
    );
    assert_eq!(
        whole(&project, "git_diff", json!({"path": "src"})),
        gits_diff(&project, "src")
    );
    let ids = |log: String| Vec::from_iter(log.lines().map(|line| line[..12].to_owned()));
    for path in [".", "src/path.rs"] {
        let ours = whole(&project, "git_log", json!({"path": path, "limit": 1000}));
        assert_eq!(
            ids(ours),
            ids(sh(
                &project,
                &format!("git log --format=%H {}", path.trim_end_matches('.'))
            ))
        );
    }
    assert_eq!(
        our_blame(&project, json!({"path": "src/path.rs"})),
        gits_blame(&project, "src/path.rs")
    );
}

#[test]
fn a_range_keeps_the_commits_of_a_path_that_a_merge_overruled() {
    let project = repository(
        "echo 1 | tee a >b; commit base; git branch side; echo 2 >a; commit main; git switch -q side; echo 3 >a; commit side
         tick; git merge -q --no-edit -Xtheirs main; git switch -q main; echo 2 >b; commit later",
    );
    for range in ["main..side", "main~..side", "main...side"] {
        assert_same_log(
            &project,
            json!({"revision": range, "path": "a"}),
            &format!("{range} -- a"),
        );
    }
    sh(&project, "git mv a moved");
    assert_eq!(
        our_blame(&project, json!({"path": "moved"})),
        gits_blame(&project, "moved")
    );
}
