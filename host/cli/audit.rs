//! `audit:show`, which prints and follows the audit log. It changes nothing, and escapes the text
//! of each record.

use std::collections::VecDeque;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use clap::Args;
use toolcell::{AuditRecord, Error, ErrorKind};
use toolcell_manage::project_path;
use toolcell_manage::show::AuditReader;
use toolcell_schema::names;

use crate::print;
use crate::project_flags::ProjectFlags;

const POLL: Duration = Duration::from_millis(200);

#[derive(Args)]
pub struct Show {
    /// Only this tool's calls
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Only the calls of the plugin with this name
    #[arg(long, value_name = "NAME")]
    plugin: Option<String>,
    /// Only the calls of this client of `mcp:serve --http`
    #[arg(long, value_name = "NAME")]
    client: Option<String>,
    /// Only calls that were denied something
    #[arg(long)]
    denied: bool,
    /// Only calls that failed
    #[arg(long)]
    failed: bool,
    /// Only calls since a duration ago (1h) or a time in UTC (2026-03-01T09:30:00Z)
    #[arg(long, value_name = "WHEN", value_parser = parse_since)]
    since: Option<SystemTime>,
    /// How many of the newest calls to show
    #[arg(long, value_name = "N", default_value_t = 50)]
    last: usize,
    /// Then show new calls as they end
    #[arg(long, short)]
    follow: bool,
    /// Print each record as a line of JSON
    #[arg(long)]
    json: bool,
}

impl Show {
    pub fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        let mut log = AuditReader::open(flags.options()?)?;
        let root = log.root().to_owned();
        let mut newest = VecDeque::new();
        let mut matching = 0;
        let damaged = log.read(self.since, |record| {
            if self.wants(&record) {
                matching += 1;
                newest.push_front(record);
                newest.truncate(self.last);
            }
        })?;
        warn_of_damage(damaged);
        if matching == 0 && !self.follow {
            print::notes([format!(
                "The audit log of {} has no such call.",
                root.display()
            )]);
        } else if matching > self.last && !self.follow {
            print::notes([format!(
                "The last {} of {matching} calls; --last shows more.",
                self.last
            )]);
        }

        let mut writable = newest.iter().rev().all(|record| self.print(&root, record));
        // Ctrl-C keeps its default action, which also ends a write that is stuck behind a pager.
        while self.follow && writable && !print::stdout_is_closed() {
            std::thread::sleep(POLL);
            warn_of_damage(log.read(self.since, |record| {
                writable = writable && (!self.wants(&record) || self.print(&root, &record));
            })?);
        }
        Ok(if writable {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }

    fn wants(&self, record: &AuditRecord) -> bool {
        self.tool.as_ref().is_none_or(|tool| *tool == record.tool)
            && (self.plugin.is_none() || self.plugin == record.plugin)
            && (self.client.is_none() || self.client == record.client)
            && (!self.denied
                || !record.denials.is_empty()
                || record.error == Some(ErrorKind::Denied))
            && !(self.failed && record.ok)
    }

    fn print(&self, root: &Path, record: &AuditRecord) -> bool {
        let status = if self.json {
            print::json_line(record)
        } else {
            print::lines(lines(root, record))
        };
        status == ExitCode::SUCCESS
    }
}

fn lines(root: &Path, record: &AuditRecord) -> Vec<String> {
    // An unknown tool's name is whatever the caller sent, and must not pass for further columns.
    let tool = if names::is_valid(&record.tool) {
        record.tool.clone()
    } else {
        format!("{:?}", record.tool)
    };
    let outcome = if record.ok {
        "ok".into()
    } else {
        record.error.unwrap_or(ErrorKind::Failed).to_string()
    };
    let mut lines = vec![format!(
        "{}  {tool:24}  {outcome:17} {:>9.1} ms",
        record.time, record.duration_ms
    )];
    let mut add = |label: &str, detail: &str| lines.push(format!("    {label:10}{detail}"));
    let relative = |path: &str| project_path(root, Path::new(path));
    record
        .client
        .iter()
        .for_each(|client| add("client", client));
    record
        .arguments
        .iter()
        .for_each(|arguments| add("arguments", &arguments.to_string()));
    record
        .read
        .iter()
        .for_each(|path| add("read", &relative(path)));
    let is_uncertain = record.error == Some(ErrorKind::Uncertain);
    let written = if record.discarded {
        "discarded"
    } else {
        "wrote"
    };
    record
        .written
        .iter()
        .for_each(|path| add(written, &relative(path)));
    record
        .requests
        .iter()
        .for_each(|request| add("sent", request));
    if record.state_changed {
        add("changed", "its state");
    }
    if record.replayed {
        add("not run", "an earlier call had used its idempotency key");
    } else if is_uncertain {
        add("unknown", "whether this call took effect");
    }
    for denial in &record.denials {
        add(
            "denied",
            &format!(
                "{} {} ({})",
                denial.capability,
                relative(&denial.resource),
                denial.cause
            ),
        );
        denial.reason.iter().for_each(|why| add("  since", why));
        denial.fix.iter().for_each(|fix| add("  fix", fix));
    }
    if record.dropped > 0 {
        add(
            "and",
            &format!("{} more, for which the record had no room", record.dropped),
        );
    }
    if record.unrecorded > 0 {
        add(
            "flood",
            &format!(
                "{} more calls were refused before this one",
                record.unrecorded
            ),
        );
    }
    lines
}

pub fn warn_of_damage(lines: usize) {
    match lines {
        0 => {}
        1 => print::warning("skipped 1 damaged line of the audit log"),
        _ => print::warning(format_args!(
            "skipped {lines} damaged lines of the audit log"
        )),
    }
}

pub fn parse_since(when: &str) -> Result<SystemTime, &'static str> {
    if let Ok(ago) = humantime::parse_duration(when) {
        return Ok(SystemTime::now()
            .checked_sub(ago)
            .unwrap_or(SystemTime::UNIX_EPOCH));
    }
    let time = if when.contains(':') {
        when.to_owned()
    } else {
        format!("{when}T00:00:00")
    };
    humantime::parse_rfc3339_weak(&time).map_err(
        |_| "give a duration, such as 90m, or a time in UTC, such as 2026-03-01 or 2026-03-01T09:30:00Z",
    )
}
