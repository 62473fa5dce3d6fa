//! A changed file keeps all but its contents, or the change is refused.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use rustix::fs::{
    IFlags, XattrFlags, getxattr, ioctl_getflags, ioctl_setflags, listxattr, setxattr,
};
use serde_json::json;

use super::crashes::with_fault;
use super::{assert_no_drafts, tree};
use crate::support::{Project, assert_contains};

/// An ACL, as the kernel stores it, that lets the owner and one other user read and write.
fn acl() -> Vec<u8> {
    let entries: [(u16, u16, u32); 5] = [
        (1, 6, !0),
        (2, 6, 4711),
        (4, 0, !0),
        (0x10, 6, !0),
        (0x20, 0, !0),
    ];
    let mut bytes = 2u32.to_le_bytes().to_vec();
    for (tag, rights, user) in entries {
        bytes.extend(
            [
                &tag.to_le_bytes()[..],
                &rights.to_le_bytes(),
                &user.to_le_bytes(),
            ]
            .concat(),
        );
    }
    bytes
}

fn guard(path: &str) {
    // Only root can give a file away.
    if rustix::process::geteuid().is_root() {
        chown(path, Some(4712), Some(4713)).unwrap();
    }
    setxattr(path, "system.posix_acl_access", &acl(), XattrFlags::empty()).unwrap();
    setxattr(path, "user.note", b"kept", XattrFlags::empty()).unwrap();
    setxattr(path, "user.empty", b"", XattrFlags::empty()).unwrap();
    let file = File::open(path).unwrap();
    ioctl_setflags(&file, ioctl_getflags(&file).unwrap() | IFlags::NODUMP).unwrap();
}

fn attributes(path: &str) -> (u32, u32, u32, bool, BTreeMap<String, Vec<u8>>) {
    let mut buffer = [0; 1024];
    let length = listxattr(path, &mut buffer[..]).unwrap();
    let names = String::from_utf8(buffer[..length].to_vec()).unwrap();
    let extended = names.split_terminator('\0').map(|name| {
        let length = getxattr(path, name, &mut buffer[..]).unwrap();
        (name.to_owned(), buffer[..length].to_vec())
    });
    let (found, flags) = (
        fs::metadata(path).unwrap(),
        ioctl_getflags(File::open(path).unwrap()).unwrap(),
    );
    (
        found.mode(),
        found.uid(),
        found.gid(),
        flags.contains(IFlags::NODUMP),
        extended.collect(),
    )
}

#[test]
fn every_way_of_changing_a_file_keeps_its_owner_acl_and_attributes() {
    let project = Project::with("probe", "write = ['t']");
    let write = |path| json!({"open-at": [path, ["write", "create", "truncate"]]});
    for (steps, ends_at) in [
        (json!([write("t/a")]), "t/a"),
        (
            json!([write("t/new"), {"select": 0}, {"rename-at": ["t/new", "t/a"]}]),
            "t/a",
        ),
        (json!([{"rename-at": ["t/a", "t/b"]}, write("t/b")]), "t/b"),
    ] {
        project.write("t/a", "old");
        guard(&project.path("t/a"));
        let before = attributes(&project.path("t/a"));
        project.guest_steps(steps).ok();
        assert_eq!(
            (attributes(&project.path(ends_at)), &*project.read(ends_at)),
            (before, "")
        );
    }
}

#[test]
fn a_directorys_default_acl_goes_to_new_files_only() {
    let project = Project::with("probe", "write = ['t']");
    project.write("t/old", "");
    let before = attributes(&project.path("t/old"));
    setxattr(
        project.path("t"),
        "system.posix_acl_default",
        &acl(),
        XattrFlags::empty(),
    )
    .unwrap();
    project.guest_write("t/old").ok();
    project.guest_write("t/new").ok();
    assert_eq!(attributes(&project.path("t/old")), before);
    assert_eq!(
        attributes(&project.path("t/new")).4["system.posix_acl_access"],
        acl()
    );
}

#[test]
fn a_file_with_another_name_is_refused_but_can_be_moved_deleted_or_written_directly() {
    let project = Project::with("probe", "write = ['t']");
    project.write("t/a", "old");
    fs::hard_link(project.path("t/a"), project.path("twin")).unwrap();
    let before = tree(project.path("t"));
    assert_contains(
        &project.guest_write("t/a").error("failed"),
        &["2 hard links", "writes = \"direct\""],
    );
    assert_eq!(tree(project.path("t")), before);
    assert_no_drafts(&project);

    project.guest_rename("t/a", "t/b").ok();
    project.configure("probe", "write = ['t']\nwrites = 'direct'");
    project.guest_write("t/b").ok();
    project.configure("probe", "write = ['t']");
    project.call("remove_file", json!({"path": "t/b"})).ok();
    assert_eq!(project.read("twin"), "written");
}

#[test]
fn a_program_that_runs_with_privileges_is_refused() {
    let project = Project::with("probe", "write = ['t']");
    for (mode, is_refused) in [
        (0o4755, true),
        (0o2755, true),
        (0o2644, false),
        (0o1755, false),
    ] {
        project.write("t/a", "old");
        fs::set_permissions(project.path("t/a"), Permissions::from_mode(mode)).unwrap();
        let outcome = project.guest_write("t/a");
        if is_refused {
            assert_contains(&outcome.error("failed"), &["set-id"]);
        }
        assert_eq!(
            project.read("t/a"),
            if is_refused { "old" } else { "written" }
        );
        assert_eq!(attributes(&project.path("t/a")).0 & 0o7777, mode);
    }
}

#[test]
fn commands_keep_the_attributes_of_the_projects_files() {
    let project = Project::with("probe", "");
    project.call("ping", json!({})).ok();
    let paths = ["toolcell.toml", "toolcell.lock"].map(|name| project.path(name));
    paths.iter().for_each(|path| guard(path));
    let before = paths.each_ref().map(|path| attributes(path));
    // The file now belongs to another user.
    project.run(&["policy:trust", "--yes"]).success();
    project
        .run(&["policy:grant", "probe", "--allow-read", "."])
        .success();
    assert_contains(&project.read("toolcell.toml"), &["read"]);
    project.run(&["plugin:remove", "probe"]).success();
    assert!(!project.read("toolcell.lock").contains("probe"));
    assert_eq!(paths.each_ref().map(|path| attributes(path)), before);
}

#[test]
fn a_command_refuses_a_configuration_that_has_another_name_or_a_writer() {
    let project = Project::with("probe", "");
    let (before, remove) = (project.read("toolcell.toml"), || {
        project.run(&["plugin:remove", "probe"])
    });
    fs::hard_link(project.path("toolcell.toml"), project.path("twin")).unwrap();
    assert_contains(&remove().refused(), &["2 hard links"]);
    assert_contains(
        &project
            .run(&["policy:grant", "probe", "--allow-read", "."])
            .refused(),
        &["2 hard links"],
    );
    fs::remove_file(project.path("twin")).unwrap();
    let writer = File::options()
        .append(true)
        .open(project.path("toolcell.toml"))
        .unwrap();
    assert_contains(&remove().refused(), &["open for writing"]);
    assert_eq!(project.read("toolcell.toml"), before);
    drop(writer);
    remove().success();
}

/// This needs strace.
mod external {
    use super::*;

    #[test]
    fn an_attribute_that_the_system_refuses_or_drops_stops_the_commit() {
        let project = Project::with("probe", "write = ['t']");
        project.write("t/a", "old");
        guard(&project.path("t/a"));
        let (before, call) = (
            tree(project.path("t")),
            ["tool:call", "write_file", "path=t/a", "text=new", "--json"],
        );
        for (fault, cause) in [
            ("error=EPERM", "attribute user.empty cannot be kept"),
            ("retval=0", "did not give"),
        ] {
            let outcome = with_fault(&project, &call, "fsetxattr", fault, "1+")
                .unwrap()
                .outcome();
            assert_contains(&outcome.error("failed"), &["nothing was changed", cause]);
            assert_eq!(tree(project.path("t")), before);
        }
    }
}
