//! The `change:` commands, which show what calls have changed and take it back.

use std::path::Path;
use std::process::ExitCode;

use clap::Args;
use serde_json::json;
use toolcell::{Change, Error};
use toolcell_core::changes::Excerpt;
use toolcell_core::text::counted;
use toolcell_manage::changes::{Changes, Listed, Target, Undone};
use toolcell_manage::show::story;

use crate::print;
use crate::project_flags::ProjectFlags;

/// How many of an undo's changes are named.
const MAX_NAMED: usize = 30;

fn open(flags: &ProjectFlags) -> Result<Changes, Error> {
    let changes = Changes::open(flags.options()?)?;
    changes.warnings.iter().for_each(print::warning);
    Ok(changes)
}

/// The changes as a person reads them, with any diffs.
fn shown(root: &Path, changes: &[Change]) -> String {
    changes
        .iter()
        .map(|change| story::relative(root, change.clone()).to_string())
        .collect()
}

/// Each change of `excerpt` on an indented line.
fn names(root: &Path, excerpt: &Excerpt) -> Vec<String> {
    let mut names = Vec::from_iter(
        shown(root, &excerpt.changes)
            .lines()
            .map(|line| format!("    {line}")),
    );
    names.extend((excerpt.more > 0).then(|| format!("    and {}", counted(excerpt.more, "other"))));
    names
}

fn heading(Listed { entry, undone_by }: &Listed) -> Vec<String> {
    let client = entry.client.as_ref().map(|client| {
        format!(
            " for {}",
            toolcell_core::text::caller(client, entry.subject.as_deref())
        )
    });
    let mut lines = vec![format!(
        "{}  {}  {}{}  (run {}): {}",
        entry.id,
        entry.time,
        entry.tool,
        client.unwrap_or_default(),
        entry.run,
        entry.excerpt.summary
    )];
    match &entry.undoes[..] {
        [] => {}
        [call] => lines.push(format!("    undoes {call}")),
        calls => lines.push(format!("    undoes {}", counted(calls.len(), "call"))),
    }
    lines.extend(undone_by.iter().map(|undo| format!("    undone by {undo}")));
    lines
}

#[derive(Args)]
pub struct List {
    /// Only the calls of this agent run, MCP connection or command
    #[arg(long, value_name = "RUN")]
    run: Option<String>,
    /// How many of the newest to show
    #[arg(long, value_name = "N", default_value_t = 20)]
    last: usize,
    /// Print the calls as JSON
    #[arg(long)]
    json: bool,
}

impl List {
    pub fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        let changes = open(flags)?;
        let mut listed = changes.list(self.run.as_deref(), self.last.saturating_add(1))?;
        if listed.is_empty() {
            print::notes([format!(
                "The history of {} has no {}.",
                changes.root().display(),
                if self.run.is_some() {
                    "such run"
                } else {
                    "call"
                }
            )]);
        } else if listed.len() > self.last {
            print::notes([format!("The last {}; --last shows more.", self.last)]);
        }
        listed.truncate(self.last);
        if self.json {
            return Ok(print::json(&listed));
        }
        let lines = |it: &Listed| [heading(it), names(changes.root(), &it.entry.excerpt)].concat();
        Ok(print::lines(listed.iter().flat_map(lines)))
    }
}

#[derive(Args)]
pub struct Show {
    /// The call, as change:list names it
    id: String,
    /// Print the call and its changes as JSON
    #[arg(long)]
    json: bool,
}

impl Show {
    pub fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        let changes = open(flags)?;
        let listed = changes
            .show(&self.id)?
            .ok_or_else(|| Changes::unknown(&self.id))?;
        if self.json {
            return Ok(print::json(&listed));
        }
        print::notes(heading(&listed));
        Ok(print::data(&shown(
            changes.root(),
            &listed.entry.excerpt.changes,
        )))
    }
}

#[derive(Args)]
pub struct Undo {
    /// The call [default: the latest that is neither an undo nor undone]
    id: Option<String>,
    /// Take back every call of this agent run, MCP connection or command
    #[arg(long, value_name = "RUN", conflicts_with = "id")]
    run: Option<String>,
    /// Show what it would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
}

impl Undo {
    pub fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        let changes = open(flags)?;
        let target = match (&self.id, &self.run) {
            (Some(id), _) => Target::Call(id),
            (None, Some(run)) => Target::Run(run),
            (None, None) => Target::Latest,
        };
        Ok(match changes.undo(target, self.dry_run)? {
            Ok(undone) if self.json => {
                let mut outcome = json!(undone);
                (outcome["ok"], outcome["dry_run"]) = (true.into(), self.dry_run.into());
                print::json(&outcome)
            }
            Ok(undone) if self.dry_run => {
                print::notes(["A dry run: none of this was applied."]);
                tell_what_stands(&undone);
                print::data(&shown(changes.root(), &undone.changes))
            }
            Ok(undone) => {
                tell(changes.root(), &undone);
                ExitCode::SUCCESS
            }
            Err(error) if self.json => {
                print::json(&json!({"ok": false, "error": error}));
                ExitCode::FAILURE
            }
            Err(error) => print::tool_failure(&error),
        })
    }
}

/// Says what an undo has done, and gives the lines that name its changes.
pub fn tell(root: &Path, undone: &Undone) -> Vec<String> {
    let excerpt = Excerpt::new(&undone.changes, MAX_NAMED, 0);
    let names = names(root, &excerpt);
    print::notes([format!(
        "Undid {}: {}.",
        counted(undone.undoes.len(), "call"),
        excerpt.summary
    )]);
    print::notes(&names);
    tell_what_stands(undone);
    print::notes(
        undone
            .id
            .iter()
            .map(|id| format!("To take this back, run: toolcell change:undo {id}")),
    );
    names
}

fn tell_what_stands(undone: &Undone) {
    print::notes(undone.stands.first().map(|_| "This cannot be taken back:"));
    print::notes(undone.stands.iter().map(|line| format!("    {line}")));
}

#[derive(Args)]
pub struct Forget {
    /// The call, as change:list names it
    #[arg(required_unless_present = "all")]
    id: Option<String>,
    /// Every call of this project
    #[arg(long, conflicts_with = "id")]
    all: bool,
    /// Print how many were forgotten as JSON
    #[arg(long)]
    json: bool,
}

impl Forget {
    pub fn run(self, flags: &ProjectFlags) -> Result<ExitCode, Error> {
        let count = open(flags)?.forget(self.id.as_deref())?;
        print::notes([format!(
            "Deleted what was kept of {}.",
            counted(count, "call")
        )]);
        Ok(if self.json {
            print::json(&json!({"forgotten": count}))
        } else {
            ExitCode::SUCCESS
        })
    }
}
