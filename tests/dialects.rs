//! `tool:list --format`, against the providers' own offline checkers and in Genkit's loop.

use serde_json::{Value, json};
use toolcell_core::Tool;
use toolcell_schema::dialect::Dialect;
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};

use crate::support::{Project, assert_contains, fixture, test_tool};

const CLIENTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients");
const FIXTURES: [&str; 6] = ["types", "probe", "sampler", "notes", "python", "javascript"];

fn table(name: &str, source: &str, rest: &str) -> String {
    format!("[plugins.{name}]\nsource = '{source}'\n{rest}\n")
}

fn configure(project: &Project, tables: impl IntoIterator<Item = String>) {
    project.write(
        "toolcell.toml",
        format!("version = 1\n{}", String::from_iter(tables)),
    );
}

/// The tools in one format, none of them withheld.
#[track_caller]
fn list(project: &Project, format: &[&str]) -> Vec<Value> {
    let run = project
        .run(&[&["tool:list", "--format"], format].concat())
        .success();
    assert!(!run.stderr.contains("from this format"), "{}", run.stderr);
    run.tools()
}

#[test]
fn restored_arguments_reach_the_tool() {
    let project = Project::with("types", "");
    let tool = project
        .tools()
        .into_iter()
        .find(|tool| tool["name"] == "echo_tuple")
        .unwrap();
    let tool: Tool = serde_json::from_value(tool).unwrap();
    let from_model = json!({"value": {"item_1": "a", "item_2": 1, "item_3": true}});
    project
        .call("echo_tuple", from_model.clone())
        .error("invalid-arguments");
    let restored = Dialect::OpenAiStrict.restore(&tool, from_model);
    assert_eq!(
        project.call("echo_tuple", restored).ok(),
        json!(["a", 1, true])
    );
}

#[test]
fn too_many_tools_is_an_error_that_names_only() {
    let project = Project::with("types", "");
    let error = project
        .run(&["tool:list", "--format", "anthropic", "--strict"])
        .refused();
    assert_contains(&error, &["at most 20", "`only"]);
    project.configure("types", "only = ['echo_tuple']");
    assert_eq!(list(&project, &["anthropic", "--strict"]).len(), 1);
}

/// A component whose tool `deep` takes a byte inside ten tuples, and whose tool `flat` takes a bare one.
fn deep_and_flat() -> Vec<u8> {
    // (module (func (export "deep") (export "flat") (param i32)))
    let mut module =
        b"\0asm\x01\0\0\0\x01\x05\x01\x60\x01\x7f\0\x03\x02\x01\0\x07\x0f\x02\x04deep\0\0\x04flat\0\0\x0a\x04\x01\x02\0\x0b".to_vec();
    let nested = format!("{}u8{}", "tuple<".repeat(10), ">".repeat(10));
    let wit = format!(
        "package a:b; world w {{ export deep: func(v: {nested}); export flat: func(v: u8); }}"
    );
    let mut resolve = wit_parser::Resolve::new();
    let package = resolve.push_str("w.wit", &wit).unwrap();
    let world = resolve.select_world(&[package], None).unwrap();
    embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8).unwrap();
    ComponentEncoder::default()
        .module(&module)
        .unwrap()
        .encode()
        .unwrap()
}

#[test]
fn a_tool_that_a_format_cannot_express_is_a_warning() {
    let project = Project::new();
    project.write("nested.wasm", deep_and_flat());
    configure(&project, [table("nested", "nested.wasm", "")]);
    let run = project
        .run(&["tool:list", "--format", "openai-responses", "--strict"])
        .success();
    assert_eq!(run.tool_names(), ["flat"]);
    assert_contains(
        &run.stderr,
        &["warning: the tool `deep` is withheld", "11 levels"],
    );
    assert_eq!(list(&project, &["openai-responses"]).len(), 2);
}

#[test]
fn strict_needs_a_format_that_has_it() {
    let project = Project::with("types", "");
    for format in ["mcp", "gemini"] {
        let error = project
            .run(&["tool:list", "--format", format, "--strict"])
            .refused();
        assert_contains(&error, &["no strict mode", "leave out --strict"]);
        assert!(!list(&project, &[format]).is_empty());
    }
    assert_contains(
        &project.run(&["tool:list", "--strict"]).refused(),
        &["--format"],
    );
}

/// These need Python and Node.js, for the checkers and for two of the guests.
mod external {
    use super::*;

    /// The name and source of each built-in and fixture.
    fn plugins() -> Vec<(&'static str, String)> {
        let builtins = ["files", "fetch"].map(|name| (name, format!("builtin:{name}")));
        builtins
            .into_iter()
            .chain(FIXTURES.map(|name| (name, fixture(name))))
            .collect()
    }

    /// What `each` makes of a project for each plugin, which has to be one entry for each of its tools.
    fn from_every_plugin(each: impl Fn(&Project, &str, &str) -> Vec<Value>) -> Vec<Value> {
        let entries = plugins().into_iter().flat_map(|(name, source)| {
            let project = Project::new();
            configure(&project, [table(name, &source, "")]);
            let count = project.tools().len();
            let entries = each(&project, name, &source);
            assert!(
                count > 0 && entries.len() == count,
                "{name}: {count} tools, {entries:#?}"
            );
            entries
        });
        entries.collect()
    }

    /// Shapes that no fixture has, adapted by the library.
    fn awkward(dialect: Dialect) -> Vec<Value> {
        let schema = json!({
            "type": "object",
            "required": ["a b", "tree", "either"],
            "properties": {
                "a b": true,
                "tree": {"$ref": "#"},
                "either": {"oneOf": [{"type": "string"}, {"type": "object"}, {"type": "null"}]},
                "map": {"type": "object", "additionalProperties": {"enum": [1, 2, null]}},
                "set": {"type": "array", "uniqueItems": true},
                "empty": {"type": "object", "properties": {}},
                "when": {"type": ["string", "null"], "format": "date-time", "default": "2026-01-01T00:00:00Z"},
                "ratio": {"type": "number", "exclusiveMinimum": 0},
                "never": false,
            },
            "additionalProperties": {"type": "integer"},
        });
        dialect
            .adapt(&[Tool::new("awkward", "Awkward.", schema)])
            .unwrap()
            .tools
    }

    /// Expects a checker to pass all of `tools`, and to object to a schema that was not adapted.
    #[track_caller]
    fn assert_pass(checker: &str, schema_key: &str, mut tools: Vec<Value>) {
        let raw = json!({"type": "object", "properties": {"pair": {"type": "array", "prefixItems": [{}]}}, "required": ["pair"]});
        tools.push(json!({"name": "unadapted", schema_key: raw}));
        let project = Project::new();
        project.write("tools.json", json!(tools).to_string());
        let mut command;
        if checker == "openai" {
            command = project.program("node");
            command
                .env("NODE_PATH", test_tool("node/node_modules"))
                .arg(format!("{CLIENTS}/check_schemas.cjs"));
        } else {
            command = project.program(&test_tool("venv/bin/python"));
            command.args([&format!("{CLIENTS}/check_schemas.py"), checker]);
        }
        let report = project.finish(command.arg("tools.json")).success().json();
        assert_eq!(report["checked"], tools.len());
        let refused: Vec<_> = report["objections"].as_object().unwrap().keys().collect();
        assert_eq!(refused, ["unadapted"], "{report:#}");
    }

    #[test]
    fn strict_schemas_pass_openais_checker_unchanged() {
        let mut tools = from_every_plugin(|project, _, _| {
            let responses = list(project, &["openai-responses", "--strict"]);
            for (chat, flat) in list(project, &["openai", "--strict"])
                .iter()
                .zip(&responses)
            {
                assert_eq!(chat["function"]["parameters"], flat["parameters"]);
                assert!(chat["function"]["strict"] == true && flat["strict"] == true);
            }
            responses
        });
        tools.push(awkward(Dialect::OpenAiResponsesStrict).remove(0));
        assert_pass("openai", "parameters", tools);
    }

    #[test]
    fn strict_schemas_pass_anthropics_checker_unchanged() {
        let mut tools = from_every_plugin(|project, name, source| {
            // A whole plugin can be more than one strict request takes.
            let names = project.run(&["tool:list", "--json"]).tool_names();
            let few = names.chunks(2).flat_map(|few| {
                configure(project, [table(name, source, &format!("only = {few:?}"))]);
                list(project, &["anthropic", "--strict"])
            });
            few.collect()
        });
        assert!(tools.iter().all(|tool| tool["strict"] == true));
        tools.push(awkward(Dialect::AnthropicStrict).remove(0));
        assert_pass("anthropic", "input_schema", tools);
    }

    #[test]
    fn schemas_pass_geminis_checker() {
        let declarations =
            |tools: Vec<Value>| tools[0]["functionDeclarations"].as_array().unwrap().clone();
        let mut tools = from_every_plugin(|project, _, _| declarations(list(project, &["gemini"])));
        tools.extend(declarations(awkward(Dialect::Gemini)));
        assert_pass("gemini", "parameters", tools);
    }

    /// No checker exists for these, so they are held to what servers are known to refuse or to drop.
    #[test]
    fn plain_schemas_use_no_keyword_that_servers_lose() {
        fn check(schema: &Value) {
            let keywords = schema.as_object().expect("no boolean schema");
            for keyword in [
                "$ref",
                "$defs",
                "oneOf",
                "allOf",
                "const",
                "prefixItems",
                "pattern",
            ] {
                assert!(!keywords.contains_key(keyword), "{schema}");
            }
            assert_eq!(
                schema["type"].to_string().contains("array"),
                keywords.contains_key("items"),
                "{schema}"
            );
            let properties = schema["properties"]
                .as_object()
                .into_iter()
                .flat_map(|all| all.values());
            properties
                .chain(schema["anyOf"].as_array().into_iter().flatten())
                .chain(schema.get("items"))
                .for_each(check);
        }
        let formats = [
            ("anthropic", "/input_schema"),
            ("openai", "/function/parameters"),
            ("openai-responses", "/parameters"),
        ];
        for (format, place) in formats {
            for tool in from_every_plugin(|project, _, _| list(project, &[format])) {
                let schema = tool.pointer(place).unwrap();
                assert!(
                    schema["type"] == "object" && schema["properties"].is_object(),
                    "{tool}"
                );
                assert_eq!(
                    tool.get("strict"),
                    (format == "openai-responses").then_some(&json!(false))
                );
                check(schema);
            }
        }
    }

    #[test]
    fn genkit_runs_the_tools_in_its_own_loop() {
        let project = Project::new();
        let tables = plugins().into_iter().map(|(name, source)| match name {
            "files" => table(name, &source, "read = ['docs']"),
            _ => table(name, &source, &format!("prefix = '{name}'")),
        });
        configure(&project, tables);
        project.write("docs/a.txt", "granted");
        project.write("top.txt", "private");
        let calls = json!([
            ["read_file", {"path": "docs/a.txt"}],
            ["read_file", {"path": "top.txt"}],
            ["types_echo_tuple", {"value": ["a", 1, true]}],
        ]);
        let mut node = project.program("node");
        node.env("NODE_PATH", test_tool("node/node_modules"))
            .arg(format!("{CLIENTS}/genkit.cjs"));
        let report = project
            .finish(node.args([&calls.to_string(), Project::binary(), "mcp:serve"]))
            .success()
            .json();

        let offered = report["tools"].as_array().unwrap();
        assert_eq!(offered.len(), project.tools().len());
        let read_file = offered
            .iter()
            .find(|tool| tool["name"] == "read_file")
            .unwrap();
        assert_eq!(
            read_file["inputSchema"]["properties"]["path"]["type"],
            "string"
        );
        let output = |index: usize| report["results"][index]["output"].to_string();
        assert_contains(&output(0), &["granted"]);
        assert_contains(&output(1), &["denied"]);
        assert!(!output(1).contains("private"));
        assert_contains(&output(2), &[r#"["a",1,true]"#]);
        assert_eq!(report["text"], "done");
    }
}
