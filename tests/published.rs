//! Published types: `schema:add`, the SDK's generated types, and one definition for each name.

use std::fs;

use serde_json::{Value, json};

use crate::authoring::{equipped, with_rust};
use crate::support::{Project, Registry, assert_contains, fixture};

const GEO: &str = include_str!("../sdk/tests/wit/geo.wit");
const TRAVEL: &str = include_str!("../sdk/tests/wit/travel.wit");
const COPY: &str = "wit/deps/acme_geo@1.0.0.wit";

const RUST: &str = r#"
use toolcell_sdk::prelude::*;
use acme_geo::types::{Place, Point, Type, Value as Shape};

struct Atlas;

#[agent_tools]
impl Atlas {
    /// Count a visit.
    fn visit(place: Place, _near: Option<Point>, _kind: Option<Type>, _shape: Option<Shape>) -> Place {
        Place { visits: place.visits + 1, ..place }
    }
}
"#;

const PYTHON: &str = "
import wit_world

class WitWorld(wit_world.WitWorld):
    def keep(self, place):
        return place
";

fn start(language: &str) -> Project {
    let mut project = Project::new();
    project
        .run(&["plugin:new", language, "--lang", language])
        .success();
    project.root = project.path(language);
    project
}

#[test]
fn only_a_versioned_wit_package_is_added() {
    let project = start("js");
    project.write("../plain.wit", GEO.replace("@1.0.0", ""));
    project.write("../long.wit", GEO.replace("acme", &"a".repeat(300)));
    project.write("../broken.wit", "package acme:geo@1.0.0; interface {");
    project.write("../geo.wit", GEO);
    for (source, cause) in [
        ("../plain.wit", "has no version"),
        ("../long.wit", "cannot name a package"),
        ("../broken.wit", "broken.wit:1"),
        (&fixture("echo"), "not a WIT package"),
    ] {
        assert_contains(&project.run(&["schema:add", source]).refused(), &[cause]);
    }
    assert_contains(
        &project
            .run(&["schema:add", "../geo.wit", "--locked"])
            .refused(),
        &["--locked"],
    );
    assert!(!project.exists("wit/deps") && !project.exists("toolcell.lock"));

    project.write(COPY, "mine");
    assert_contains(
        &project.run(&["schema:add", "../geo.wit"]).refused(),
        &[COPY, "move it away"],
    );
    fs::rename(project.path(COPY), project.path("mine")).unwrap();
    let added = project
        .run(&["schema:add", "../geo.wit", "--json"])
        .success()
        .json();
    assert_eq!(
        (&added["package"], &added["path"]),
        (&json!("acme:geo@1.0.0"), &json!(COPY))
    );
    assert_eq!(
        added["usage"][0],
        "use acme:geo/units@1.0.0.{meters, byte};"
    );
    assert_contains(&project.read(COPY), &["/// Degrees north."]);
}

#[test]
fn a_package_comes_after_those_that_it_uses() {
    let project = start("js");
    project.write("../travel/travel.wit", TRAVEL);
    project.write("../travel/deps/geo.wit", GEO);
    assert_contains(
        &project.run(&["schema:add", "../travel"]).refused(),
        &["acme:geo@1.0.0", "that one first"],
    );
    project
        .run(&["schema:add", "../travel/deps/geo.wit"])
        .success();
    project.run(&["schema:add", "../travel"]).success();
}

#[test]
fn a_pinned_package_keeps_its_contents() {
    let project = crate::authoring::start("python");
    project.write("../geo.wit", GEO);
    project.run(&["schema:add", "../geo.wit"]).success();
    let (copy, lock) = (project.read(COPY), project.read("toolcell.lock"));

    let changed = GEO.replace("visits: u32", "visits: u64");
    project.write("../changed.wit", &changed);
    assert_contains(
        &project.run(&["schema:add", "../changed.wit"]).refused(),
        &["acme:geo@1.0.0", "new version"],
    );
    project.write(COPY, &changed);
    assert_contains(
        &project.run(&["plugin:build"]).refused(),
        &[COPY, "toolcell schema:add ../geo.wit"],
    );
    project
        .run(&["schema:add", "../geo.wit", "--locked"])
        .success();
    assert_eq!(
        (project.read(COPY), project.read("toolcell.lock")),
        (copy, lock.clone())
    );

    project.write("../changed.wit", changed.replace("@1.0.0", "@1.1.0"));
    project.run(&["schema:add", "../changed.wit"]).success();
    project.write("toolcell.lock", lock.replace("acme:geo@", "../../geo@"));
    assert_contains(
        &project.run(&["plugin:build"]).refused(),
        &["cannot name a package"],
    );
}

/// A plain component whose one tool takes a record from a types-only import.
fn taking_point(tool: &str, version: &str, field: &str) -> Vec<u8> {
    let text = format!(
        r#"(component
            (import "acme:geo/types@{version}" (instance $types
                (type $defined (record (field "{field}" u32)))
                (export "point" (type (eq $defined)))))
            (alias export $types "point" (type $point))
            (core module $code (func (export "run") (param i32) (result i32) local.get 0))
            (core instance $code (instantiate $code))
            (func (export "{tool}") (param "at" $point) (result u32) (canon lift (core func $code "run"))))"#
    );
    wat::parse_str(text).unwrap()
}

#[test]
fn two_definitions_of_one_name_and_version_are_refused() {
    for (version, field, agrees) in [
        ("1.0.0", "x", true),
        ("1.1.0", "y", true),
        ("1.0.0", "y", false),
    ] {
        let project = Project::new();
        project.write("old.wasm", taking_point("first", "1.0.0", "x"));
        project.write("new.wasm", taking_point("second", version, field));
        let old = "[plugins.old]\nsource = 'old.wasm'\n";
        project.write("toolcell.toml", format!("version = 1\n{old}"));
        assert_eq!(project.call("first", json!({"at": {"x": 3}})).ok(), 3);

        project.write(
            "toolcell.toml",
            format!("version = 1\n[plugins.new]\nsource = 'new.wasm'\n{old}"),
        );
        let listed = project.run(&["tool:list", "--json"]).success();
        if agrees {
            assert_eq!(listed.tool_names(), ["first", "second"]);
        } else {
            assert_eq!(listed.tool_names(), ["first"]);
            assert_contains(
                &listed.stderr,
                &["plugin `new`", "plugin `old`", "acme:geo/types@1.0.0#point"],
            );
        }
    }
}

#[test]
fn a_second_definition_is_neither_added_nor_updated_to() {
    let project = Project::new();
    project.write("old.wasm", taking_point("first", "1.0.0", "x"));
    project.run(&["plugin:add", "old.wasm", "--yes"]).success();
    for (command, tool) in [
        (["plugin:add", "new.wasm", "--yes"], "second"),
        (["plugin:update", "new", "--yes"], "third"),
    ] {
        let lock = project.read("toolcell.lock");
        project.write("new.wasm", taking_point(tool, "1.0.0", "y"));
        assert_contains(
            &project.run(&command).refused(),
            &["plugin `new`", "plugin `old`", "#point"],
        );
        assert_eq!(project.read("toolcell.lock"), lock);
        project.write("new.wasm", taking_point(tool, "1.0.0", "x"));
        project.run(&command).success();
    }
}

#[test]
fn plugin_add_names_the_slip_when_it_is_given_types_or_half_a_reference() {
    let project = Project::new();
    project.write("types.wasm", wat::parse_str("(component)").unwrap());
    for (source, advice) in [
        ("types.wasm", "schema:add"),
        ("registry.example/tool:1", "oci://registry.example/tool:1"),
    ] {
        assert_contains(
            &project.run(&["plugin:add", source, "--yes"]).refused(),
            &[advice],
        );
    }
    assert!(!project.exists("toolcell.toml"));
}

/// This needs Python and a registry.
mod external {
    use super::*;

    #[test]
    fn a_rust_result_goes_unchanged_into_a_python_component() {
        let registry = Registry::start();
        let source = registry.reference("acme/geo:1.0.0");
        let (rust, python) = (
            with_rust(start("rust")),
            equipped(crate::authoring::start("python")).with_private_cache(),
        );

        rust.write("../geo.wit", GEO);
        rust.run(&["plugin:push", "../geo.wit", &source]).success();
        let usage = rust.run(&["schema:add", &source]).success().stdout;
        rust.write("src/lib.rs", format!("{usage}{RUST}"));
        rust.run(&["plugin:build"]).success();

        let usage = python.run(&["schema:add", &source]).success().stdout;
        assert_contains(
            &python.read("toolcell.lock"),
            &["acme:geo@1.0.0", &source, "sha256:"],
        );
        let usage = usage.lines().find(|line| line.contains("/types@")).unwrap();
        let world = format!(
            "package local:plugin;\nworld plugin {{ {usage} export keep: func(place: place) -> place; }}"
        );
        python.write("wit/world.wit", world);
        python.write("app.py", PYTHON);
        python.write("toolcell-plugin.toml", "");
        python.write(COPY, python.read(COPY).replace('\n', "\r\n"));
        python.run(&["plugin:build"]).success();

        fs::copy(rust.path("rust.wasm"), python.path("rust.wasm")).unwrap();
        python.write(
            "toolcell.toml",
            python.read("toolcell.toml") + "[plugins.rust]\nsource = 'rust.wasm'\n",
        );
        let place: Value =
            serde_json::from_str(include_str!("../sdk/tests/wit/place.json")).unwrap();
        let visited = python.call("visit", json!({"place": place})).ok();
        assert_eq!(
            (&visited["visits"], &visited["checks"]),
            (&json!(7), &place["checks"])
        );
        assert_eq!(python.call("keep", json!({"place": visited})).ok(), visited);

        let tools = python.tools();
        assert_eq!(tools.len(), 2);
        for tool in tools {
            assert_eq!(tool["output_schema"]["title"], "acme:geo/types@1.0.0#place");
        }
        for format in ["mcp", "anthropic", "openai", "openai-responses", "gemini"] {
            let listed = python.run(&["tool:list", "--format", format]).success();
            assert_contains(&listed.stdout, &["\"keep\"", "\"visit\""]);
            assert_eq!(
                listed.stdout.contains("#place"),
                format == "mcp",
                "{format}"
            );
        }
    }
}
