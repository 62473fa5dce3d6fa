//! An echo in each SDK, against the same echo on the MCP SDK of its language.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::Target::AtMost;
use crate::client::{Client, Exchange};
use crate::project::{Project, SETTLING, built, node};
use crate::{Result, Round, Target, Workload};

const FIGURES: &[(&str, Target)] = &[
    ("µs a warm call", AtMost(1.0)),
    ("ms to the tool list", AtMost(0.1)),
    ("ms to the first result", AtMost(1.0)),
    ("MiB", AtMost(1.0)),
];

pub const WORKLOADS: &[Workload] = &[
    Workload {
        name: "The Python SDK's echo over MCP stdio",
        contenders: ["toolcell", "mcp for Python"],
        figures: FIGURES,
        start: python,
    },
    Workload {
        name: "The TypeScript SDK's echo over MCP stdio",
        contenders: ["toolcell", "official SDK"],
        figures: FIGURES,
        start: typescript,
    },
];

fn python(scratch: &Path) -> Result<[Round; 2]> {
    let echo = "def echo(text: str) -> str:\n    'Echo.'\n    return text\n";
    let project = plugin(
        scratch,
        "echo.py",
        &format!("from toolcell import tool\n@tool\n{echo}"),
    )?;
    // This is the class that was called FastMCP.
    let server = "from mcp.server import MCPServer\nserver = MCPServer('echo')";
    let server = format!("{server}\n@server.tool(structured_output=False)\n{echo}server.run()");
    let mut theirs = Command::new(built("test-tools/venv/bin/python")?);
    theirs.args(["-c", &server]).stderr(Stdio::null());
    Ok([session(project.server()), session(theirs)])
}

fn typescript(scratch: &Path) -> Result<[Round; 2]> {
    let tool = "import { tool } from 'toolcell'; import { z } from 'zod';
        export const echo = tool({ description: 'Echo.', input: z.object({ text: z.string() }), run: ({ text }) => text });";
    let project = plugin(scratch, "echo.ts", tool)?;
    let server = "import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
        import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
        import { z } from 'zod';
        const server = new McpServer({ name: 'echo', version: '1' });
        server.registerTool('echo', { inputSchema: { text: z.string() } }, ({ text }) => ({ content: [{ type: 'text', text }] }));
        await server.connect(new StdioServerTransport());";
    let mut theirs = node()?;
    theirs.current_dir(built("test-tools/servers")?);
    theirs.args(["--input-type=module", "-e", server]);
    Ok([session(project.server()), session(theirs)])
}

/// Builds `source`, and prints how long it takes from one more edit to the first result.
fn plugin(scratch: &Path, file: &str, source: &str) -> Result<Project> {
    let project = Project::new(scratch, "project")?;
    fs::create_dir_all(project.home.join("data"))?;
    symlink(
        built("test-tools/toolchains")?,
        project.home.join("data/toolchains"),
    )?;
    let build_and_call = |source: &str| -> Result<()> {
        project.write(file, source.as_bytes())?;
        project.run(&["plugin:build", file])?;
        project.run(&["tool:call", "echo", "text=a", "--plugin", "echo.wasm"])
    };
    build_and_call(&source.replace("Echo.", "First."))?;
    let start = Instant::now();
    build_and_call(source)?;
    println!(
        "\nFrom an edit of {file} to its first result: {:.1?}",
        start.elapsed()
    );
    project.configure("[plugins.only]\nsource = 'echo.wasm'")?;
    std::thread::sleep(SETTLING);
    Ok(project)
}

/// Each round starts the server anew.
fn session(mut server: Command) -> Round {
    let arguments = |id| format!(r#"{{"text":"hello {id}"}}"#);
    let echo = Exchange::new("echo", arguments, |id, text| text == format!("hello {id}"));
    Box::new(move || {
        let start = Instant::now();
        let milliseconds = || start.elapsed().as_secs_f64() * 1e3;
        let mut client = Client::start(&mut server)?;
        client.count_tools()?;
        let listed = milliseconds();
        let first = client.call(&echo)?;
        client.check_reply(&echo, |id| id == first)?;
        let answered = milliseconds();
        // The first of these warms the server up.
        client.median_latency(&echo)?;
        Ok(vec![
            client.median_latency(&echo)?,
            listed,
            answered,
            client.peak_memory()?,
        ])
    })
}
