//! Chooses the calls to take back, checks that a person may still write their files, and puts the undo on record.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use toolcell_broker::{Keeping, Undo};
use toolcell_core::{Capability, Change, ChangeKind, Error, ErrorKind, ToolError};
use toolcell_policy::Access;
use toolcell_project::{Host, Settings, state};
use toolcell_store::history::{Entry, History};

use super::lasting;
use crate::on_record;
use crate::show::AuditFilter;

/// How many entries are read at a time in the search for the latest.
const PAGE: usize = 256;

#[derive(Clone, Copy)]
pub enum Target<'a> {
    /// The latest call that is neither an undo nor undone.
    Latest,
    Call(&'a str),
    /// All of a run's calls that are not yet undone.
    Run(&'a str),
}

#[derive(Serialize)]
pub struct Undone {
    /// The undo's own id, with which it can be undone. None in a dry run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The calls that it took back, newest first.
    pub undoes: Vec<String>,
    pub changes: Vec<Change>,
    /// What it cannot take back.
    pub stands: Vec<String>,
}

fn latest_kept(history: &History) -> Result<Option<Entry>, Error> {
    let mut skipped = 0;
    loop {
        let page = history.newest(skipped, PAGE)?;
        if page.is_empty() {
            return Ok(None);
        }
        skipped += page.len();
        for entry in page {
            if entry.undoes.is_empty() && history.undone_by(&entry.id)?.is_none() {
                return Ok(Some(entry));
            }
        }
    }
}

/// Refuses to reach past a call that the history does not have, since the person probably means that one.
fn latest(host: &Arc<Host>) -> Result<Entry, Error> {
    let entry = latest_kept(&host.history)?;
    let since = entry
        .as_ref()
        .and_then(|it| humantime::parse_rfc3339(&it.time).ok());
    let Some(unkept) = lasting::latest_unkept(host, since)? else {
        return entry.ok_or_else(|| Error::new("the history has no call that is yet to be undone"));
    };
    let advice = match entry {
        Some(Entry { id, tool, .. }) => {
            format!("to undo an earlier call of {tool}, run: toolcell change:undo {id}")
        }
        None => "`keep` and `size` under [history] say what is kept".into(),
    };
    Err(Error::new(format!(
        "the latest change cannot be undone: {unkept}\n{advice}"
    )))
}

/// The entries to take back, newest first, and what their calls did that no undo reaches.
fn choose(host: &Arc<Host>, target: Target<'_>) -> Result<(Vec<Entry>, Vec<String>), Error> {
    let (history, mut filter) = (&host.history, AuditFilter::default());
    let (noun, name, entries) = match target {
        Target::Run(run) => (
            "run",
            filter.run.insert(run.to_owned()).clone(),
            history.of_run(run)?,
        ),
        Target::Call(id) => (
            "call",
            filter.id.insert(id.to_owned()).clone(),
            Vec::from_iter(history.find(id)?),
        ),
        Target::Latest => return choose(host, Target::Call(&latest(host)?.id)),
    };
    if let (Target::Call(_), [entry]) = (target, &entries[..]) {
        // A call's record comes after its entry, unless the call was killed.
        filter.since = (humantime::parse_rfc3339(&entry.time).ok())
            .map(|time| time - Duration::from_secs(3600));
    }
    let stands = lasting::effects(host, &filter)?;

    let (mut open, mut undo) = (Vec::new(), None);
    for entry in entries {
        match history.undone_by(&entry.id)? {
            Some(by) => undo = undo.or(Some(by)),
            None => open.push(entry),
        }
    }
    match undo {
        _ if !open.is_empty() => Ok((open, stands)),
        Some(undo) => Err(Error::new(format!(
            "that {noun} has been undone; to bring it back, run: toolcell change:undo {undo}"
        ))),
        None if noun == "run" && history.find(&name)?.is_some() => Err(Error::new(format!(
            "that is the id of a call, and not of a run; run: toolcell change:undo {name}"
        ))),
        None if stands.is_empty() => Err(lasting::unknown(noun, &name)),
        None => Err(Error::new(format!(
            "nothing that this {noun} did can be undone:\n{}",
            stands.join("\n")
        ))),
    }
}

/// No plugin's grant limits a person. But the ceilings and the files that a configuration rests on may have changed
/// since the call, and an undo must not be a way around them.
fn check_writable(settings: &Settings, changes: &[Change]) -> Result<(), ToolError> {
    let off_limits = settings.off_limits(&settings.written)?;
    for change in changes {
        let refuse = |what: &str, why: &str| {
            Err(ToolError::new(
                ErrorKind::Denied,
                format!("nothing was undone, since {what} {why}"),
            ))
        };
        if change.kind == ChangeKind::State {
            if !settings.ceilings.allow(Capability::State, "") {
                return refuse("state", "is not allowed by the ceiling");
            }
            continue;
        }
        for path in change.from.iter().chain([&change.path]) {
            let moves_closed = change.from.is_some() && off_limits.lies_below(Path::new(path));
            if moves_closed || off_limits.covers(Path::new(path), Access::Write) {
                return refuse(
                    path,
                    "is toolcell's own, or has a file that its configuration names",
                );
            }
            if !settings.ceilings.allow(Capability::Write, path) {
                return refuse(path, "may not be written under the ceiling");
            }
        }
    }
    Ok(())
}

pub(super) fn undo(
    host: &Arc<Host>,
    target: Target<'_>,
    is_dry_run: bool,
) -> Result<Result<Undone, ToolError>, Error> {
    let settings = Settings::read(host)?;
    let (entries, stands) = choose(host, target)?;
    let undone = apply(&settings, &entries, is_dry_run);
    Ok(undone.map(|mut undone| {
        undone.stands.extend(stands);
        undone
    }))
}

fn apply(settings: &Settings, entries: &[Entry], is_dry_run: bool) -> Result<Undone, ToolError> {
    let (host, started) = (&settings.host, Instant::now());
    let owner = (settings.written.id.clone()).unwrap_or_else(|| state::directory(&host.location));
    let mut undo = Undo::new(
        &host.services.journals,
        host.history.clone(),
        host.location.root.clone(),
        owner,
    );
    entries.iter().try_for_each(|entry| undo.add(entry))?;
    let planned = undo.changes();
    check_writable(settings, &planned)?;
    let undoes = Vec::from_iter(entries.iter().map(|entry| entry.id.clone()));
    if is_dry_run {
        return Ok(Undone {
            id: None,
            undoes,
            changes: undo.preview()?,
            stands: undo.stands,
        });
    }

    // Like a call, an undo is noted before its commit, so that it is on record even if it is killed.
    let mut record = on_record::heading(host, "change:undo");
    record.undoes.clone_from(&undoes);
    record.error = Some(ErrorKind::Uncertain);
    record.list_changes(&planned);
    record.state_changed = planned
        .iter()
        .any(|change| change.kind == ChangeKind::State);
    host.audit.open()?;
    let mut notes = host.audit.begin_notes()?;
    notes.note(&record)?;

    let entry = Entry {
        id: record.id.clone(),
        run: record.run.clone(),
        tool: record.tool.clone(),
        root: host.location.root.clone(),
        undoes: undoes.clone(),
        ..Entry::default()
    };
    let retention = settings.retentions().unwrap_or_default().history;
    let committed = undo.commit(Keeping::new(host.history.clone(), retention, entry));

    record.ok = committed.is_ok();
    record.error = committed.as_ref().err().map(|error| error.kind);
    record.duration_ms = started.elapsed().as_micros() as f64 / 1000.0;
    if record
        .error
        .is_some_and(|kind| kind != ErrorKind::Uncertain)
    {
        (record.changes, record.state_changed) = (Vec::new(), false);
    }
    on_record::append(host, &record, Some(notes));
    Ok(Undone {
        id: Some(record.id),
        undoes,
        changes: committed?,
        stands: undo.stands,
    })
}
