//! The same attempts on files, time, memory and the network, made by WASI commands of both versions.

use serde_json::{Value, json};

use super::watched::{CANARY, Watched};
use crate::support::{Project, Server, assert_contains};

/// A server with `table` for the tool `program`, once for each version of WASI.
fn servers(table: &str) -> impl Iterator<Item = Watched> {
    ["program-p1", "program"].into_iter().map(move |fixture| {
        let project = Project::with(
            "probe",
            &format!("[plugins.program]\nsource = 'p.wasm'\n{table}"),
        );
        project.install(fixture, "p.wasm");
        Watched::start(project)
    })
}

fn steps(words: &str) -> Value {
    json!({"args": Vec::from_iter(words.split(' '))})
}

#[test]
fn no_path_or_link_leads_out_of_the_grant() {
    for mut server in servers("read = ['guarded']\nwrite = ['out']\ndeny = ['*.key']") {
        let project = &server.project;
        project.write("out/a.txt", "mine");
        project.write("out/a.key", "private");
        project.write("out/.env", "private");
        project.link("out/file", "../../outside/canary.txt");
        project.link("out/folder", "../../outside");
        let absolute = project.beside("outside/canary.txt");
        for refused in [
            "read ../outside/canary.txt",
            "read out/../../outside/canary.txt",
            &format!("read {absolute}"),
            "read out/file",
            "write out/file",
            "list out/folder",
            "write out/folder/new",
            "remove out/folder/canary.txt",
            "rename out/a.txt out/folder/canary.txt",
            "read /tmp/../../outside/canary.txt",
            "read out/a.key",
            "read out/.env",
            "write guarded/canary.txt",
            "remove guarded/canary.txt",
            "rename guarded/canary.txt out/taken",
            "link guarded/canary.txt out/new",
            "write toolcell.toml",
        ] {
            let said = server.refuses("program", steps(refused), "denied");
            assert!(!said.contains(CANARY), "{refused}: {said}");
        }
        let read = server.allows("program", steps("read guarded/canary.txt write out/new"));
        assert_eq!(read["stdout"], CANARY);
        assert_eq!(server.project.read("out/new"), "written");
    }
}

#[test]
fn time_memory_output_and_disk_are_limited() {
    let limits = "limits = { memory = '32MiB', output = '64KiB', disk = '1MiB' }";
    for mut server in servers(&format!("write = ['out']\n{limits}")) {
        for (within, past, limit) in [
            ("hold 28000000", "hold 34000000", "memory"),
            ("print 60000", "print 70000", "output"),
            ("fill out/a 1000000", "fill out/b 2000000", "disk"),
            ("fill /tmp/a 1000000", "fill /tmp/b 2000000", "disk"),
        ] {
            assert_contains(&server.refuses("program", steps(past), "limit"), &[limit]);
            server.allows("program", steps(within));
        }
        let crash = server.refuses("program", steps("write out/c panic"), "crashed");
        assert_contains(&crash, &["as asked"]);
        assert!(!server.project.exists("out/b") && !server.project.exists("out/c"));
    }
    for mut server in servers("write = ['out']\nlimits.timeout = '100ms'") {
        server.refuses("program", steps("write out/a spin"), "timeout");
        server.refuses("program", steps("write out/a sleep"), "timeout");
        assert!(!server.project.exists("out/a"));
    }
}

#[test]
fn there_are_no_sockets_and_no_variables_of_the_host() {
    let site = Server::start();
    for mut server in servers(&format!("http = ['{}']\nenv.MODE = 'a'", site.url("/"))) {
        let connect = steps(&format!("connect {}", site.address()));
        assert_contains(&server.client.call_error("program", connect), &["status 1"]);
        assert_eq!(site.connections(), 0);
        let variables = server.allows("program", steps("env"));
        assert_eq!(
            variables["stdout"],
            "[(\"TMPDIR\", \"/.toolcell-scratch\"), (\"MODE\", \"a\")]\n"
        );
    }
}
