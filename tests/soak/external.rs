//! The soak with every kind of plugin, and scripts, in the mix.

use serde_json::json;

use super::soak;
use crate::remote::scripted::Scripted;
use crate::support::{Project, Server};

const SERVICE: &str =
    "openapi: 3.0.3\ninfo: {title: A, version: '1'}\npaths: {/: {get: {operationId: rest}}}";

const TYPESCRIPT: &str = r#"
import { tool } from "toolcell";
import { z } from "zod";
export const shout = tool({ description: "Shout.", input: z.object({ text: z.string() }), run: ({ text }) => text.toUpperCase() });
"#;

const SERVER: &str = r#"
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
const server = new McpServer({ name: "kept", version: "1" });
server.registerTool("kept", { description: "Answer." }, () => ({ content: [{ type: "text", text: "still here" }] }));
await server.connect(new StdioServerTransport());
"#;

#[test]
fn every_kind_of_plugin_stays_healthy_and_leaks_nothing() {
    let (service, remote) = (Server::start(), Scripted::start());
    let project = Project::new().with_toolchains().trusted();
    project.link(
        "node_modules",
        &crate::support::test_tool("servers/node_modules"),
    );
    let url = service.url("");
    for (file, source, flags) in [
        ("rest.yaml", SERVICE, &["--server", &url][..]),
        ("shout.ts", TYPESCRIPT, &[]),
        ("kept.mjs", SERVER, &[]),
    ] {
        project.write(file, source);
        project
            .run(&[&["plugin:build", file], flags].concat())
            .success();
    }
    let mut tables = format!(
        "[plugins.files]\nsource = 'builtin:files'\nprefix = 'files'\nread = ['docs']\nwrite = ['out']\n\
        [plugins.script]\nsource = 'builtin:script'\ncalls = ['*']\n\
        [plugins.rest]\nsource = 'rest.wasm'\nhttp = ['{url}']\n\
        [plugins.shout]\nsource = 'shout.wasm'\n\
        [plugins.kept]\nsource = 'kept.wasm'\n\
        [plugins.far]\nsource = 'mcp:{}'\ntools.steady = {{ effect = 'read', returns = 'own' }}\n",
        remote.url()
    );
    for fixture in ["echo", "javascript", "python", "program-p1"] {
        let name = fixture.replace("-p1", "");
        project.install(fixture, &format!("{name}.wasm"));
        tables += &format!("[plugins.{name}]\nsource = '{name}.wasm'\nprefix = '{name}'\n");
    }
    project.mkdir("out");

    let (text, script) = (json!({"text": "hello"}), |code: &str| json!({"code": code}));
    let copy = "const text = await tools.files_read_file({path: 'docs/a.txt'}); await tools.files_write_file({path: 'out/b', content: text}); return text";
    let healthy = vec![
        (
            "files_search_files",
            json!({"path": "docs", "pattern": "ex"}),
            "docs/a.txt:1:text",
        ),
        // Two of these may run at once, and then only one can commit.
        ("run_script", script(copy), r#"{"result":"text"|conflict: "#),
        ("echo_echo", text.clone(), "hello"),
        ("javascript_echo", text.clone(), "hello"),
        ("python_echo", text.clone(), "hello"),
        (
            "program_program",
            json!({"args": ["say", "hello"]}),
            r#"{"exit_code":0,"stdout":"hello"#,
        ),
        ("shout", text.clone(), "HELLO"),
        ("kept", json!({}), "still here"),
        ("rest", json!({}), r#"{"status":200"#),
        ("steady", text, "hello"),
    ];
    let abandon =
        "await tools.files_write_file({path: 'out/c', content: ''}); throw new Error('no')";
    let misbehaving = vec![
        ("run_script", script(abandon), "failed: "),
        (
            "program_program",
            json!({"args": ["exit", "3"]}),
            "failed: ",
        ),
    ];
    soak(&project, &tables, healthy, misbehaving);
    assert_eq!(project.files_under("out").len(), 1);
}
