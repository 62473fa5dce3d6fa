use serde_json::json;

use super::{json_of, needing, refused, run};
use crate::support::{Project, Registry, assert_contains};

#[test]
fn a_verify_key_is_enforced_before_anything_is_added() {
    let project = Project::new();
    project.write("tool.wasm", needing(1, ""));
    project.write(
        "keys/cosign.pub",
        rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
            .unwrap()
            .public_key_pem(),
    );
    assert_contains(
        &refused(
            &project,
            "plugin:add tool.wasm --verify-key keys/cosign.pub --yes",
        ),
        &["it is not signed"],
    );
    run(&project, "plugin:add tool.wasm --yes").success();
}

/// These need Docker's registry.
mod external {
    use super::*;

    fn add_update_and_sync(registry: &Registry, log_in: impl Fn(&Project)) {
        let (project, source) = (Project::new(), registry.reference("acme/counter:1"));
        log_in(&project);
        let push = |result| {
            project.write(
                "built.wasm",
                needing(result, "http = ['GET api.example.com']"),
            );
            run(&project, &format!("plugin:push built.wasm {source}")).success();
        };
        let result = |project: &Project| {
            project
                .call_with("run", json!({"n": 0}), &["--locked", "--trust"])
                .ok()
        };
        push(1);
        assert_eq!(
            json_of(&project, &format!("plugin:add {source} --yes"))["name"],
            "counter"
        );
        push(2);
        assert_eq!(result(&project), 1);

        let clone = Project::new();
        log_in(&clone);
        for (file, status) in [("toolcell.toml", "new"), ("toolcell.lock", "not-fetched")] {
            clone.write(file, project.read(file));
            assert_eq!(json_of(&clone, "plugin:list")[0]["status"], status);
        }
        assert_contains(
            &run(&clone, "plugin:sync --locked").exits(1).stderr,
            &["nobody has approved fetching it"],
        );
        run(&clone, "plugin:sync --locked --trust").success();
        let synced = json_of(&clone, "plugin:sync --locked");
        assert_eq!(
            synced["ready"][0]["waiting"],
            json!(["http GET https://api.example.com"])
        );

        let update = &json_of(&project, "plugin:update --yes")["changed"][0];
        assert_eq!(
            update["carried"],
            json!(["http GET https://api.example.com"])
        );

        registry.stop();
        assert_eq!((result(&project), result(&clone)), (json!(2), json!(1)));
        assert_eq!(json_of(&project, "plugin:list")[0]["status"], "pinned");
        run(&clone, "plugin:sync --locked").success();
        assert_contains(
            &refused(&clone, "plugin:update --yes --trust"),
            &["cannot update `counter`"],
        );
    }

    #[test]
    fn a_moved_tag_changes_nothing_until_it_is_updated() {
        add_update_and_sync(&Registry::start(), |_| ());
    }

    #[test]
    fn it_all_works_with_a_password_and_not_without() {
        let (registry, stranger) = (Registry::with_password(), Project::new());
        let publisher = Project::new();
        registry.log_in(&publisher);
        publisher.write("tool.wasm", needing(1, ""));
        run(
            &publisher,
            &format!("plugin:push tool.wasm {}", registry.reference("tool:1")),
        )
        .success();
        let add = format!("plugin:add {} --yes", registry.reference("tool:1"));
        assert_contains(
            &refused(&stranger, &add),
            &["the registry wants credentials"],
        );
        run(&publisher, &add).success();
        ["toolcell.toml", "toolcell.lock"]
            .iter()
            .for_each(|file| stranger.write(file, publisher.read(file)));
        for (sync, cause) in [
            ("plugin:sync", "nobody has approved"),
            ("plugin:sync --trust", "the registry wants credentials"),
        ] {
            assert_contains(&run(&stranger, sync).exits(1).stderr, &[cause]);
        }
        add_update_and_sync(&registry, |project| registry.log_in(project));
    }
}
