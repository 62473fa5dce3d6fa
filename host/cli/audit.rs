//! `audit:show`, which prints and follows the audit log. It changes nothing, and escapes the text
//! of each record.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use clap::Args;
use toolcell::{AuditRecord, Error};
use toolcell_core::text;
use toolcell_manage::project_path;
use toolcell_manage::show::{AuditFilter, AuditReader, Found, story};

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
    /// Only the calls of whoever signed in with this `sub`
    #[arg(long, value_name = "SUB")]
    subject: Option<String>,
    /// Only the calls of this agent run, MCP connection or command
    #[arg(long, value_name = "RUN")]
    run: Option<String>,
    /// Only calls that read, changed or were denied this file, or anything in this folder
    #[arg(long, value_name = "PATH")]
    path: Option<PathBuf>,
    /// Only calls that changed files or state; with --path, that changed that
    #[arg(long)]
    changes: bool,
    /// Only calls that were denied something
    #[arg(long)]
    denied: bool,
    /// Only calls that failed
    #[arg(long)]
    failed: bool,
    /// Only calls since a duration ago (1h) or a time in UTC (2026-03-01T09:30:00Z)
    #[arg(long, value_name = "WHEN", value_parser = parse_since)]
    since: Option<SystemTime>,
    /// Only calls before such a time
    #[arg(long, value_name = "WHEN", value_parser = parse_since)]
    until: Option<SystemTime>,
    /// How many of the newest calls to show
    #[arg(long, value_name = "N", default_value_t = 50)]
    last: usize,
    /// Then show new calls as they end
    #[arg(long, short)]
    follow: bool,
    /// Print one line for each call
    #[arg(long, conflicts_with = "json")]
    brief: bool,
    /// Print each record as a line of JSON
    #[arg(long)]
    json: bool,
}

impl Show {
    pub fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        if self
            .since
            .zip(self.until)
            .is_some_and(|(since, until)| since >= until)
        {
            return Err(Error::new(
                "--since has to be earlier than --until, as in --since 2d --until 1d",
            ));
        }
        let mut log = AuditReader::open(flags.options()?)?;
        let root = log.root().to_owned();
        let filter = AuditFilter {
            id: None,
            run: self.run.clone(),
            tool: self.tool.clone(),
            plugin: self.plugin.clone(),
            client: self.client.clone(),
            subject: self.subject.clone(),
            path: self.path.as_deref().map(|path| log.real_path(path)),
            denied: self.denied,
            failed: self.failed,
            changes: self.changes,
            since: self.since,
            until: self.until,
        };
        let found = log.newest(&filter, self.last)?;
        warn_of_damage(found.damaged);
        self.warn_of_unknown_client(&log, &found);
        if !self.follow {
            print::notes(self.count_note(&root, &found));
        }

        let mut writable = found
            .records
            .iter()
            .rev()
            .all(|record| self.print(&root, record));
        // Ctrl-C keeps its default action, which also ends a write that is stuck behind a pager.
        while self.follow && writable && !print::stdout_is_closed() {
            std::thread::sleep(POLL);
            warn_of_damage(log.read(&filter, |record| {
                writable = writable && self.print(&root, &record)
            })?);
        }
        Ok(if writable {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }

    /// A misspelt name would otherwise look like an idle client.
    fn warn_of_unknown_client(&self, log: &AuditReader, found: &Found) {
        let Some(client) = self.client.as_ref().filter(|_| found.records.is_empty()) else {
            return;
        };
        let known = log.clients();
        if !known.contains(client) {
            let advice = text::suggestion(client, known.iter().map(String::as_str));
            print::warning(format_args!(
                "neither toolcell.toml nor the newest records have a client `{client}`; {advice}"
            ));
        }
    }

    fn count_note(&self, root: &Path, found: &Found) -> Option<String> {
        let total = found.records.len() + found.more;
        if total == 0 {
            return Some(format!(
                "The audit log of {} has no such call.",
                root.display()
            ));
        }
        let at_least = if found.has_counted_all {
            ""
        } else {
            "at least "
        };
        (found.more > 0).then(|| {
            format!(
                "The last {} of {at_least}{total} calls; --last shows more.",
                self.last
            )
        })
    }

    fn print(&self, root: &Path, record: &AuditRecord) -> bool {
        let status = if self.json {
            print::json_line(record)
        } else if self.brief {
            print::lines([brief_line(root, record)])
        } else {
            print::lines(lines(root, record))
        };
        status == ExitCode::SUCCESS
    }
}

fn brief_line(root: &Path, record: &AuditRecord) -> String {
    let client = record
        .client
        .as_ref()
        .map(|client| format!(" for {}", text::caller(client, record.subject.as_deref())));
    let (time, id, actor, ending) = (
        &record.time,
        &record.id,
        story::actor(record),
        story::ending(record),
    );
    let line = format!(
        "{time}  {id:16}  {actor}{}  {ending}  {}",
        client.unwrap_or_default(),
        story::brief(root, record)
    );
    line.trim_end().to_owned()
}

fn lines(root: &Path, record: &AuditRecord) -> Vec<String> {
    let (time, actor, ending) = (&record.time, story::actor(record), story::ending(record));
    let mut lines = vec![format!(
        "{time}  {actor:24}  {ending:17} {:>9.1} ms",
        record.duration_ms
    )];
    if !record.id.is_empty() {
        lines[0] += &format!("  {} (run {})", record.id, record.run);
    }
    let mut add = |label: &str, detail: &str| lines.push(format!("    {label:10}{detail}"));
    record
        .client
        .iter()
        .for_each(|client| add("client", &text::caller(client, record.subject.as_deref())));
    record
        .arguments
        .iter()
        .for_each(|arguments| add("arguments", &arguments.to_string()));
    story::deeds(root, record)
        .iter()
        .for_each(|(label, detail)| add(label, detail));
    for denial in &record.denials {
        let resource = project_path(root, Path::new(&denial.resource));
        add(
            "denied",
            &format!("{} {resource} ({})", denial.capability, denial.cause),
        );
        denial.reason.iter().for_each(|why| add("  since", why));
        denial.fix.iter().for_each(|fix| add("  fix", fix));
    }
    story::remarks(record)
        .iter()
        .for_each(|(label, remark)| add(label, remark));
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
        let time = SystemTime::now().checked_sub(ago);
        return Ok(time.unwrap_or(SystemTime::UNIX_EPOCH));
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
