//! `git_status`, and diffs of what is not committed.

use super::*;

#[track_caller]
fn assert_same_diffs(project: &Project) {
    for (arguments, gits) in [
        (json!({}), ""),
        (json!({"staged": true}), "--staged"),
        (json!({"from": "HEAD"}), "HEAD"),
    ] {
        assert_eq!(
            whole(project, "git_diff", arguments),
            gits_diff(project, gits),
            "git diff {gits}"
        );
    }
}

#[test]
fn every_kind_of_change_shows_as_it_does_with_git() {
    let project = repository("");
    assert_same_status(&project);
    assert_eq!(whole(&project, "git_log", json!({})), "No commits.");
    sh(
        &project,
        "mkdir -p d/e build; for name in a b c d/e/f d/g d.txt gone mode touched quiet build/kept; do seq -f $name%g 30 >$name; done
         ln -s a link; commit one; printf 'build/\\n*.log\\n' >.gitignore; echo '!keep.log' >d/.gitignore",
    );
    assert_same_status(&project);
    sh(
        &project,
        "echo more >>a; git add a; echo again >>a; git mv b d/b2; git rm -q c; rm gone; chmod +x mode; touch touched
         sed -i s/f1$/g1/ d/e/f; ln -sf mode link; echo new >new; git add new; echo later >later; git add -N later
         git update-index --assume-unchanged quiet; echo x >>quiet; echo x >>build/kept
         mkdir -p fresh/deep empty logs; touch fresh/deep/x logs/x.log d/keep.log d/x.log build/out 'a b'; git init -q nested",
    );
    assert_same_status(&project);
    assert_same_diffs(&project);
    sh(
        &project,
        "git config core.fileMode false; git update-index --index-version 4",
    );
    assert_same_status(&project);
}

#[test]
fn line_endings_follow_the_attributes_and_the_settings() {
    let project = repository(
        r"printf 'a\r\nb\r\n' | tee by.txt by.setting >raw.bin; printf '*.txt text\n*.bin -text\n' >.gitattributes
          git config core.autocrlf true; commit one 2>&1; touch by.* raw.bin",
    );
    assert_same_status(&project);
    sh(
        &project,
        r"printf 'c\r\n' | tee -a by.txt by.setting >>raw.bin",
    );
    assert_same_diffs(&project);
}

#[test]
fn conflicts_an_upstream_and_a_detached_head_are_shown() {
    let project = repository(
        "echo 1 | tee both >ours; commit base; git branch other
         echo 2 | tee both ours >added; commit main; commit again; git switch -q other
         echo 3 | tee both >added; rm ours; commit other; git branch -qu main; git merge main || true",
    );
    assert_same_status(&project);
    assert_contains(
        &whole(&project, "git_diff", json!({"path": "both"})),
        &["conflicts", "+<<<<<<< HEAD"],
    );
    assert_same_log(&project, json!({"revision": "..@{u}"}), "..@{u}");
    let id = sh(
        &project,
        "git merge --abort; git switch -q --detach main; git rev-parse --short=12 HEAD",
    );
    assert_eq!(
        whole(&project, "git_status", json!({})),
        format!("## HEAD (no branch), at {id}")
    );
    assert_same_log(&project, json!({}), "");
}

#[test]
fn it_works_from_a_folder_below_the_top() {
    let mut project = repository(
        "mkdir app lib; echo 1 | tee app/a >lib/b; commit one; echo 2 | tee -a app/a lib/b >app/new",
    );
    project.root = project.path("app");
    configure(&project, "git", "read = ['..', '../.git/objects']");
    assert_same_status(&project);
    assert_same_log(&project, json!({"path": "a"}), "a");
    assert_eq!(
        whole(
            &project,
            "git_show",
            json!({"revision": "HEAD", "path": "../lib/b"})
        ),
        "1\n"
    );

    configure(
        &project,
        "git",
        "read = ['.', '../.git', '../.git/objects']",
    );
    let status = whole(&project, "git_status", json!({}));
    assert_eq!(
        status,
        "## main\n M a\n?? new\n[1 tracked file is closed to this plugin, and not compared.]\n"
    );
    assert!(!whole(&project, "git_show", json!({"revision": "HEAD"})).contains("lib/b"));
    project
        .call("git_show", json!({"revision": "HEAD:lib/b"}))
        .denied("not-granted");
}

#[test]
fn it_works_in_a_linked_working_tree() {
    let mut project = repository(
        "echo 1 >a; commit one; git worktree add -q ../outside/tree; cd ../outside/tree; commit two; echo 2 >a",
    );
    let main = project.path(".git");
    project.root = project.beside("outside/tree");
    configure(&project, "git", "read = ['.']");
    assert_contains(
        &project.call("git_status", json!({})).error("denied"),
        &[&format!("grant {main} and {main}/objects")],
    );
    configure(
        &project,
        "git",
        &format!("read = ['.', '{main}', '{main}/objects']"),
    );
    assert_same_status(&project);
    assert_same_diffs(&project);
    assert_same_log(&project, json!({}), "");
}
