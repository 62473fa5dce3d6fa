//! toolcell against itself, with a job that is ten times as large.

use std::fs;
use std::path::Path;
use std::time::Instant;

use serde_json::json;

use crate::Target::AtMost;
use crate::client::{Client, Exchange};
use crate::project::Project;
use crate::speed::start_to_list;
use crate::{Result, Round, Target, Workload};

const FIGURES: &[(&str, Target)] = &[("ms", AtMost(11.0)), ("MiB", AtMost(11.0))];

pub const WORKLOADS: &[Workload] = &[
    Workload {
        name: "Ten times the plugins: start to tool list",
        contenders: ["1,000", "100"],
        figures: FIGURES,
        start: |scratch| Ok([plugins(scratch, 1000)?, plugins(scratch, 100)?]),
    },
    Workload {
        name: "Ten times the payload: start and 20 echoes",
        contenders: ["3 MB", "300 kB"],
        figures: FIGURES,
        start: |scratch| Ok([payload(scratch, 3_000_000)?, payload(scratch, 300_000)?]),
    },
    Workload {
        name: "Ten times the files written: start and one call",
        contenders: ["2,000", "200"],
        figures: FIGURES,
        start: |scratch| Ok([files(scratch, 2000)?, files(scratch, 200)?]),
    },
    Workload {
        name: "Ten times the read, deny and http rules: start and 200 reads",
        contenders: ["1,000 of each", "100 of each"],
        figures: FIGURES,
        start: |scratch| Ok([rules(scratch, 1000)?, rules(scratch, 100)?]),
    },
    Workload {
        name: "Ten times the matches: start and one edit_file with replace_all",
        contenders: ["20,000", "2,000"],
        figures: FIGURES,
        start: |scratch| Ok([matches(scratch, 20_000)?, matches(scratch, 2000)?]),
    },
    Workload {
        name: "Ten times the write paths: policy:show",
        contenders: ["500", "50"],
        figures: &[("ms", AtMost(11.0))],
        start: |scratch| Ok([shown_paths(scratch, 500)?, shown_paths(scratch, 50)?]),
    },
];

/// The time and the peak memory of a new server that makes `calls` calls.
fn session(project: &Project, exchange: &Exchange, calls: usize) -> Result<Vec<f64>> {
    let start = Instant::now();
    let mut client = Client::start(&mut project.server())?;
    for _ in 0..calls {
        let id = client.call(exchange)?;
        client.check_reply(exchange, |answered| answered == id)?;
    }
    Ok(vec![
        start.elapsed().as_secs_f64() * 1e3,
        client.peak_memory()?,
    ])
}

fn plugins(scratch: &Path, count: usize) -> Result<Round> {
    Ok(start_to_list(
        Project::with_copies(scratch, "echo", count)?.server(),
        count,
    ))
}

fn payload(scratch: &Path, bytes: usize) -> Result<Round> {
    let project = Project::with(scratch, &bytes.to_string(), "echo", "")?;
    let sent = "some text\n".repeat(bytes / 10);
    let echo = Exchange::fixed("echo", &json!({"text": sent}), move |text| text == sent);
    Ok(Box::new(move || session(&project, &echo, 20)))
}

fn files(scratch: &Path, count: usize) -> Result<Round> {
    let project = Project::with(scratch, &count.to_string(), "probe", "write = ['out']")?;
    let write = Exchange::fixed(
        "write_many",
        &json!({"directory": "out", "count": count}),
        |_| true,
    );
    let out = project.root.join("out");
    Ok(Box::new(move || {
        fs::create_dir(&out)?;
        let figures = session(&project, &write, 1)?;
        for name in (0..count).map(|number| number.to_string()) {
            (fs::read_to_string(out.join(&name))? == name)
                .then_some(())
                .ok_or("a file is wrong")?;
        }
        fs::remove_dir_all(&out)?;
        Ok(figures)
    }))
}

fn rules(scratch: &Path, count: usize) -> Result<Round> {
    let project = Project::new(scratch, &count.to_string())?;
    (0..count).try_for_each(|number| {
        project
            .write(&format!("d{number}/a.txt"), b"text")
            .map(drop)
    })?;
    let list = |rule: &str| {
        Vec::from_iter((0..count).map(|number| rule.replace('#', &number.to_string())))
    };
    let (read, deny, http) = (
        list("d#"),
        list("**/private-#/*.db"),
        list("https://host-#.example/api/"),
    );
    project.configure_one(
        "builtin:files",
        &format!("read = {read:?}\ndeny = {deny:?}\nhttp = {http:?}"),
    )?;
    let last = json!({"path": format!("d{}/a.txt", count - 1)});
    let read = Exchange::fixed("read_file", &last, |text| text == "text");
    Ok(Box::new(move || session(&project, &read, 200)))
}

fn matches(scratch: &Path, count: usize) -> Result<Round> {
    let project = Project::with(
        scratch,
        &count.to_string(),
        "builtin:files",
        "write = ['.']",
    )?;
    let text = move |name| {
        String::from_iter((0..count).map(|number| format!("{name}({number});\n}}\n\n")))
    };
    let edits = json!([{"old_text": "old", "new_text": "new", "replace_all": true}]);
    let edit = Exchange::fixed(
        "edit_file",
        &json!({"path": "a.c", "edits": edits}),
        |diff| diff.contains("-old(1000);\n+new(1000);\n"),
    );
    Ok(Box::new(move || {
        let file = project.write("a.c", text("old").as_bytes())?;
        let figures = session(&project, &edit, 1)?;
        (fs::read_to_string(file)? == text("new"))
            .then_some(figures)
            .ok_or("the file is wrong".into())
    }))
}

fn shown_paths(scratch: &Path, count: usize) -> Result<Round> {
    let project = Project::new(scratch, &count.to_string())?;
    let paths = Vec::from_iter((0..count).map(|number| format!("out-{number}")));
    for path in &paths {
        fs::create_dir(project.root.join(path))?;
    }
    project.configure_one("builtin:files", &format!("write = {paths:?}"))?;
    let last = format!("out-{}", count - 1);
    Ok(Box::new(move || {
        let start = Instant::now();
        let shown = project.toolcell().arg("policy:show").output()?;
        let milliseconds = start.elapsed().as_secs_f64() * 1e3;
        (shown.status.success() && String::from_utf8(shown.stdout)?.contains(&last))
            .then_some(vec![milliseconds])
            .ok_or("a path is not shown".into())
    }))
}
