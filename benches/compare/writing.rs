//! What a commit costs, against programs that neither hold writes back nor sync them.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use serde_json::json;

use crate::Target::{AtLeast, AtMost};
use crate::client::{Client, Exchange};
use crate::project::Project;
use crate::{Result, Round, Workload};

const IN_FLIGHT: u64 = 8;
const TREE_FILES: usize = 15_000;

pub const WORKLOADS: &[Workload] = &[
    Workload {
        name: "write_file of 4 KiB over MCP stdio",
        contenders: ["toolcell", "reference"],
        figures: &[
            ("µs a call", AtMost(1.5)),
            ("calls a second, 8 in flight", AtLeast(1.0 / 1.5)),
        ],
        start: write_file,
    },
    Workload {
        name: "delete_file of a tree of 15,000 files",
        contenders: ["toolcell", "rm -r"],
        figures: &[("ms", AtMost(8.0))],
        start: delete_tree,
    },
];

fn write_file(scratch: &Path) -> Result<[Round; 2]> {
    let project = Project::with(scratch, "project", "builtin:files", "write = ['.']")?;
    Ok([
        small_writes(&project, project.server(), "ours")?,
        small_writes(&project, project.reference()?, "theirs")?,
    ])
}

/// Each call replaces one of a few files in the folder `name`, with contents that it does not have yet.
pub fn small_writes(project: &Project, mut server: Command, name: &str) -> Result<Round> {
    let first = project.write(&format!("{name}/0.txt"), b"")?;
    let path = move |id: u64| first.with_file_name(format!("{}.txt", id % (2 * IN_FLIGHT)));
    let content = |id: u64| format!("{id:.<63}\n").repeat(64);
    let path_of_call = path.clone();
    let arguments = move |id| json!({"path": path_of_call(id), "content": content(id)}).to_string();
    let write = Exchange::new("write_file", arguments, |_, text| text.contains(".txt"));
    let mut client = Client::start(&mut server)?;
    Ok(Box::new(move || {
        let latency = client.median_latency(&write)?;
        let rate = client.calls_a_second(&write, IN_FLIGHT as usize)?;
        let last = client.call(&write)?;
        client.check_reply(&write, |id| id == last)?;
        if fs::read_to_string(path(last))? != content(last) {
            return Err("the file has other contents".into());
        }
        Ok(vec![latency, rate])
    }))
}

fn delete_tree(scratch: &Path) -> Result<[Round; 2]> {
    let project = Project::with(scratch, "project", "builtin:files", "write = ['.']")?;
    let mut client = Client::start(&mut project.server())?;
    let arguments = json!({"path": "tree", "recursive": true});
    let delete = Exchange::fixed("delete_file", &arguments, |text| {
        text.starts_with("Deleted")
    });
    Ok([
        timed_deletion(&project, move |_| {
            let call = client.call(&delete)?;
            client.check_reply(&delete, |id| id == call)
        }),
        timed_deletion(&project, |tree| {
            Command::new("rm").arg("-r").arg(tree).status()?;
            Ok(())
        }),
    ])
}

/// Makes a tree of small files, 30 in each directory, and times its deletion.
fn timed_deletion(
    project: &Project,
    mut delete: impl FnMut(&Path) -> Result<()> + 'static,
) -> Round {
    let tree = project.root.join("tree");
    Box::new(move || {
        for number in 0..TREE_FILES {
            let directory = tree.join(format!("d{}/d{}", number / 600, number / 30 % 20));
            fs::create_dir_all(&directory)?;
            fs::write(directory.join(format!("f{number}.js")), "text\n")?;
        }
        let start = Instant::now();
        delete(&tree)?;
        let time = start.elapsed();
        if tree.exists() {
            return Err("the tree is still there".into());
        }
        Ok(vec![time.as_secs_f64() * 1e3])
    })
}
