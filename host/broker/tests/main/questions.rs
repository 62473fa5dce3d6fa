//! What a tool may ask about files without opening them.

use std::fs;
use std::os::unix::fs::symlink;

use toolcell_core::Cause;
use toolcell_policy::Access;

use crate::harness::{Project, whole};

#[tokio::test]
async fn a_path_is_judged_by_its_name_and_nothing_is_recorded() {
    let project = Project::with(&[]);
    fs::create_dir(project.path("open")).unwrap();
    let broker = project
        .broker(whole(project.grant(&[(Access::Read, "open")])))
        .await;
    for (path, obstacle) in [
        ("open/not/there", None),
        (&project.path("open//./a"), None),
        ("other", Some(Cause::NotGranted)),
        ("open/.env", Some(Cause::Protected)),
        ("open/a.db/below", Some(Cause::DenyRule)),
        ("open/../other", Some(Cause::Protected)),
    ] {
        assert_eq!(broker.files().obstacle_to_reading(path), obstacle, "{path}");
    }
    assert_eq!(broker.take_activity().unwrap_or_default().denials, []);
}

#[tokio::test]
async fn a_listing_with_metadata_leaves_out_what_is_closed_and_follows_no_link() {
    let project = Project::with(&["open", ".env", "closed.db"]);
    symlink("/usr", project.path("link")).unwrap();
    let broker = project.broker(whole(project.full_grant())).await;
    let mut entries = broker.files().list_with_stats(&project.path("")).unwrap();
    entries.sort_by(|one, other| one.0.cmp(&other.0));
    let types = entries
        .iter()
        .map(|(name, stat)| (name.to_str().unwrap(), stat.mode & 0o170000));
    assert_eq!(
        Vec::from_iter(types),
        [("link", 0o120000), ("open", 0o100000)]
    );
    assert!(broker.files().list_with_stats("link").is_err());
}

#[tokio::test]
async fn gits_settings_come_only_from_a_readable_directorys_own_file() {
    let project = Project::with(&[]);
    for directory in ["open/.git", "open/linked", "other/.git"] {
        fs::create_dir_all(project.path(directory)).unwrap();
    }
    for config in ["open/.git/config", "other/.git/config"] {
        fs::write(
            project.path(config),
            "[core]\nfilemode = false\n[http]\nextraheader = canary",
        )
        .unwrap();
    }
    symlink(
        project.path("other/.git/config"),
        project.path("open/linked/config"),
    )
    .unwrap();
    let broker = project
        .broker(whole(project.grant(&[(Access::Read, "open")])))
        .await;
    let settings = |path| broker.files().git_settings(path);
    assert_eq!(
        settings("open/.git").unwrap(),
        [("core.filemode".into(), "false".into())]
    );
    for refused in ["other/.git", "open/linked", "."] {
        assert!(settings(refused).is_err(), "{refused}");
    }
}
