//! `search_tools`.

use serde_json::json;

use super::{FILES, MEMORY, configure, project_with, result};
use crate::support::{Project, Server, assert_contains, body, text_of};

fn search(project: &Project, query: &str) -> String {
    let found = project.call("search_tools", json!({"query": query})).ok();
    found.as_str().unwrap().to_owned()
}

fn first_declared(text: &str) -> &str {
    text.split_once("(input")
        .unwrap()
        .0
        .rsplit(' ')
        .next()
        .unwrap()
}

#[test]
fn declarations_have_descriptions_and_the_types_that_a_script_gets() {
    let project = project_with(&[FILES, MEMORY].concat());
    for (query, best) in [
        ("rename a file", "move_file"),
        ("read_files", "read_files"),
        ("glob", "find_files"),
        ("keeping facts", "remember"),
    ] {
        assert_eq!(first_declared(&search(&project, query)), best, "{query}");
    }
    assert_contains(
        &search(&project, "find_files"),
        &[
            "/** Find files and directories by glob",
            "    pattern: string;",
            "    limit?: number;",
            "(default \".\")",
            "}): Promise<string[]>;",
        ],
    );
    assert_contains(
        &search(&project, "remember"),
        &["Promise<{\n    id: number;\n  }>"],
    );
    assert_contains(&search(&project, "zebra"), &["None of the 19 tools"]);
    assert_contains(
        &search(&project, ""),
        &["The 19 tools: read_file", "forget"],
    );
    configure(&project, "", FILES);
    assert_contains(&search(&project, "file"), &["can call no tool"]);
}

#[test]
fn a_model_sees_two_tools_and_finds_one_of_a_thousand() {
    let site = Server::answering(|_, stream| body(stream, "x".repeat(100_000)));
    let operation = |number: u32| {
        let summary = if number == 777 {
            "Water the ferns. */ injected".into()
        } else {
            format!("Get the settings of group {number}.")
        };
        let id =
            json!({"name": "id", "in": "path", "required": true, "schema": {"type": "integer"}});
        let get = json!({"operationId": format!("op{number}"), "summary": summary, "parameters": [id], "responses": {}});
        (format!("/g{number}/{{id}}"), json!({"get": get}))
    };
    let paths = serde_json::Map::from_iter((0..1000).map(operation));
    let description = json!({"openapi": "3.0.0", "info": {"title": "t", "version": "1"}, "servers": [{"url": site.url("")}], "paths": paths});
    let project = project_with("");
    project.write("api.json", description.to_string());
    project.run(&["plugin:build", "api.json"]).success();
    let api = format!(
        "[plugins.api]\nsource = 'api.wasm'\nhttp = ['{}']\n",
        site.url("")
    );
    let mut sizes = Vec::new();
    for listed in [true, false] {
        configure(
            &project,
            "calls = ['*']",
            &format!("{api}listed = {listed}"),
        );
        let mut client = project.serve(&[]);
        let tools = client.tools();
        assert_eq!(tools.len(), if listed { 1002 } else { 2 });
        let found =
            text_of(&client.call("search_tools", json!({"query": "watering fern"}))).to_owned();
        assert_eq!(first_declared(&found), "op777");
        assert!(!found.contains("*/ injected"), "{found}");
        sizes.push(json!(tools).to_string().len() + found.len());
    }
    assert!(sizes[1] * 20 < sizes[0], "{sizes:?}");
    assert_eq!(
        result(&project, "return (await tools.op777({id: 1})).body.length"),
        100_000
    );
}

mod external {
    use super::*;
    use crate::support::test_tool;

    #[test]
    fn typescript_accepts_the_declarations_and_holds_a_script_to_them() {
        let others = ["fetch", "git", "sqlite", "time"]
            .map(|it| format!("[plugins.{it}]\nsource = 'builtin:{it}'\n"));
        let project = project_with(&[FILES, MEMORY, &others.concat()].concat());
        let query = json!({"query": search(&project, ""), "limit": 50});
        let declared = project.call("search_tools", query).ok();
        for (field, status) in [("subject", 0), ("none", 1)] {
            let used = format!(
                "export const text: string = (await tools.git_log({{}}))[0].{field} + (await tools.find_files({{pattern: ''}}))[0];"
            );
            project.write("use.ts", format!("{}\n{used}", declared.as_str().unwrap()));
            let mut tsc = project.program(&test_tool("node/node_modules/.bin/tsc"));
            let checked = tsc
                .args(["--noEmit", "--strict", "--target", "esnext", "use.ts"])
                .output()
                .unwrap();
            assert_eq!(i32::from(!checked.status.success()), status, "{checked:?}");
        }
    }
}
