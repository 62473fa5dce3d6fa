//! Masks hide secrets, and do not take the place of real data.

use serde_json::json;

use super::{BEARER, VALUE, project, table};
use crate::support::{Project, Server, assert_contains};

/// The probe holds the secret `value`, and `builtin:files` is another plugin that holds none.
fn with_files(value: &str) -> Project {
    let files = "[plugins.files]\nsource = 'builtin:files'\nprefix = 'files'\nwrite = ['.']";
    let table = format!(
        "write = ['.']\n{}\n{files}",
        table(&Server::start(), &[], BEARER)
    );
    project(&table).with_env("TOKEN", value)
}

#[test]
fn a_mask_is_never_written_where_the_secret_stood() {
    for value in [VALUE, "hunter2"] {
        let project = with_files(value);
        let original = format!("# ********\nkey = {value}\nport = 1\n");
        project.write("app.conf", &original);
        let read = project
            .guest_read("app.conf")
            .ok()
            .as_str()
            .unwrap()
            .to_owned();
        assert_eq!(read, original.replace(value, &"*".repeat(value.len())));
        let write = |path: &str, text: &str| {
            project.call("files_write_file", json!({"path": path, "content": text}))
        };

        for text in [
            read.replace("port = 1", "port = 2"),
            "# ********\nkey = **********\n".into(),
        ] {
            let refused = write("app.conf", &text);
            assert_contains(
                &refused.error("denied"),
                &["app.conf holds a secret", "mask"],
            );
            assert_eq!(
                refused.denied("protected")["resource"],
                project.path("app.conf")
            );
        }
        write("copy.conf", &read).ok();
        project
            .guest_rename("copy.conf", "app.conf")
            .denied("protected");
        assert_eq!(project.read("app.conf"), original);

        let edits = json!([{"old_text": "port = 1", "new_text": "# ****************"}]);
        project
            .call(
                "files_edit_file",
                json!({"path": "app.conf", "edits": edits}),
            )
            .ok();
        assert_contains(&project.read("app.conf"), &[value, "# ****************"]);
        write("app.conf", "# ********\nkey = from the environment\n").ok();
    }
}

#[test]
fn a_short_secret_is_masked_only_for_its_own_plugin() {
    for (value, text, is_masked_for_others) in
        [("postgres", "Postgres", false), (VALUE, VALUE, true)]
    {
        let project = with_files(value);
        project.write("notes.txt", text);
        let mask = "*".repeat(text.len());
        assert_eq!(project.guest_read("notes.txt").ok(), mask);
        let other = project
            .call("files_read_file", json!({"path": "notes.txt"}))
            .ok();
        assert_contains(
            other.as_str().unwrap(),
            &[if is_masked_for_others { &mask } else { text }],
        );
    }
}
