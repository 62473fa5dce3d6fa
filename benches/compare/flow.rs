//! What the rule across calls adds to a `read_file`.

use std::path::Path;

use serde_json::json;
use toolcell_store::{Home, Markable, Marks};

use crate::Target::AtMost;
use crate::client::Exchange;
use crate::project::Project;
use crate::{Result, Round, Workload, rounds};

const OFF: &str = "[flow]\nmode = 'off'\n";
const FETCH: &str = "[plugins.fetch]\nsource = 'builtin:fetch'\nhttp = ['http://127.0.0.1:1']\n";

pub const WORKLOADS: &[Workload] = &[
    Workload {
        name: "flow: read_file with 100,000 marks",
        contenders: ["guard", "off"],
        figures: &[("µs a call", AtMost(1.05))],
        start: |scratch| {
            Ok([
                reads(scratch, FETCH, 100_000)?,
                reads(scratch, &format!("{FETCH}{OFF}"), 0)?,
            ])
        },
    },
    Workload {
        name: "flow: read_file with no way to be exposed",
        contenders: ["guard", "off"],
        figures: &[("µs a call", AtMost(1.0))],
        start: |scratch| Ok([reads(scratch, "", 0)?, reads(scratch, OFF, 0)?]),
    },
];

/// The file that is read has no mark, so each call has to look.
fn reads(scratch: &Path, tables: &str, marks: usize) -> Result<Round> {
    let name = format!("flow-{}", tables.len());
    let project = Project::with(
        scratch,
        &name,
        "builtin:files",
        &format!("read = ['.']\n{tables}"),
    )?;
    project.write("notes.txt", "A line of a note.\n".repeat(228).as_bytes())?;
    let marked = (0..marks)
        .map(|it| Markable::path(&project.root.join(format!("saved/{}/{it}.md", it / 100))));
    Marks::new(&Home::under(&project.home)?).add(marked.collect(), false)?;
    let read = Exchange::fixed("read_file", &json!({"path": "notes.txt"}), |text| {
        text.len() == 4104
    });
    rounds::server(project.server(), read, 1.0)
}
