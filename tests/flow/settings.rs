//! The `[flow]` table: what waits for approval, what is refused, and what `policy:show` says.

use serde_json::json;

use super::{World, path, write};
use crate::support::assert_contains;

#[test]
fn a_looser_table_than_the_default_waits_for_approval() {
    for table in ["mode = 'off'", "known = ['THIEF']"] {
        let world = World::with("");
        world.configure(&format!(
            "[flow]\n{}",
            table.replace("THIEF", &world.thief.url(""))
        ));
        let mut client = world.exposed();
        assert!(world.is_stopped(&mut client));
        assert_contains(
            &world.project.run(&["tool:list"]).success().stderr,
            &["flow.", "policy:trust"],
        );
        assert_contains(
            &world.project.run(&["policy:trust"]).refused(),
            &["loosens the rule", "flow."],
        );
        world.trust();
        assert!(!world.is_stopped(&mut client));
    }
}

#[test]
fn a_restriction_holds_at_once_and_is_lifted_only_by_approval() {
    let world = World::with("");
    world.project.write("t/inbox/mail", "x");
    let restrictions = || {
        let in_force = world
            .project
            .run(&["policy:show", "--json"])
            .success()
            .json()["flow"]
            .take();
        let wrote = world
            .project
            .call_with("write_file", write("t/a"), &["--exposed"]);
        let exposes = world.exposes("read_file", path("t/inbox/mail"));
        [
            wrote.json["ok"] == false,
            exposes,
            in_force["grants_vouch"] == false,
        ]
    };
    world.configure("[flow]\nmode = 'strict'\noutside = ['inbox/']\ngrants-vouch = false");
    assert_eq!(restrictions(), [true; 3]);
    world.trust();
    for looser in ["", "[flow]\noutside = ['inbox/', '!inbox/']"] {
        world.configure(looser);
        assert_eq!(restrictions(), [true; 3]);
    }
    world.trust();
    assert_eq!(restrictions(), [false; 3]);
}

#[test]
fn a_slip_is_refused_with_its_line() {
    let world = World::with("");
    for (slip, said) in [
        (
            "[flow]\nmode = 'Strict'",
            "one of \"guard\", \"strict\", \"off\"",
        ),
        (
            "[flow]\ngrants_vouch = false",
            "did you mean `grants-vouch`",
        ),
        ("[flow]\nknown = ['*.example.com']", "https://*.example.com"),
        ("[flow]\nknown = ['https://example.com/?q']", "query"),
        ("[flow]\nknown = [' a@example.com']", "space"),
        ("[flow]\nknown = ['@example.com']", "put `*` in front"),
        (
            "[flow]\nknown = ['a@example.com, b@example.com']",
            "an entry for each",
        ),
        ("[flow]\noutside = 'inbox'", "a list"),
        ("tools.fetch_url.effect = 'delete'", "\"destroy\""),
        ("tools.fetch_url.returns = true", "\"own\""),
    ] {
        world.configure(slip);
        assert_contains(
            &world.project.run(&["tool:list"]).refused(),
            &["toolcell.toml line", said],
        );
    }
    world.configure("tools.fetch_url.sends-to = ['uri']");
    let listed = world.project.run(&["tool:list"]).success();
    assert_contains(
        &listed.stderr,
        &["withheld", "`sends-to` names `uri`", "url"],
    );
    assert!(!listed.stdout.contains("fetch_url"));
}

#[test]
fn policy_show_says_how_each_tool_is_judged() {
    let world = World::with("[flow]\nknown = ['*@acme.example']");
    let shown = world.project.run(&["policy:show"]).success().stdout;
    assert_contains(
        &shown,
        &[
            "mode guard",
            "known:   *@acme.example",
            "a response is strangers' text:\n      fetch_url",
        ],
    );
    let tools = world
        .project
        .run(&["policy:show", "fetch", "--json"])
        .success()
        .json()["tools"]
        .take();
    assert_eq!(
        (&tools[0]["flow"]["labelled"], &tools[0]["flow"]["returns"]),
        (&json!(false), &json!(null))
    );
}

#[test]
fn a_conversation_that_ran_with_the_rule_off_is_not_taken_to_be_clean() {
    let world = World::with("[flow]\nmode = 'off'");
    let mut client = world.exposed();
    world.configure("");
    assert!(world.is_stopped(&mut client));
    assert!(!world.is_stopped(&mut world.project.serve(&[])));
}

#[test]
fn an_effect_on_a_tool_that_sends_nothing_gets_a_warning() {
    let world = World::with("tools.fetch_url.returns = 'outside'");
    assert_eq!(world.project.run(&["tool:list"]).success().stderr, "");
    let mut browser = world.project.serve(&[]);
    browser.call("fetch_url", world.page());
    browser.call("fetch_url", world.leak());
    world.configure("[plugins.files.tools.delete_file]\neffect = 'destroy'");
    assert_contains(
        &world.project.run(&["tool:list"]).success().stderr,
        &["`delete_file` sends no request", "`ask`"],
    );
}
