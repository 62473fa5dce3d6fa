//! One call: its files, requests, denials and diff, and undoing it or its run.

use askama::Template;
use axum::extract::{Form, Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde::Deserialize;
use toolcell_core::changes::Excerpt;
use toolcell_core::{AuditRecord, Error};
use toolcell_manage::changes::{Changes, Target, Undone};
use toolcell_manage::show::{AuditFilter, AuditReader, story};

use crate::screen::{Diffs, Frame, Page};

const MAX_CHANGES: usize = 500;
const MAX_DIFF_BYTES: usize = 1 << 20;

#[derive(Deserialize)]
pub struct Named {
    id: String,
}

#[derive(Template)]
#[template(path = "call.html")]
struct Call {
    frame: Frame,
    record: AuditRecord,
    actor: String,
    ending: String,
    facts: Vec<(&'static str, String)>,
    /// None if the history does not have the call.
    diffs: Option<Diffs>,
    undone_by: Option<String>,
}

pub async fn show(State(page): State<Page>, Query(Named { id }): Query<Named>) -> Response {
    page.show(StatusCode::NOT_FOUND, |page| call(page, id))
        .await
}

fn call(page: &Page, id: String) -> Result<Call, Error> {
    let host = &page.project.host;
    let filter = AuditFilter {
        id: Some(id),
        ..AuditFilter::default()
    };
    let record = AuditReader::of(host).latest(&filter)?;
    let record =
        record.ok_or_else(|| Error::new("The audit log has no such call. It may have expired."))?;
    let kept = match record.has_changed_something() {
        true => Changes::of(host)?.show(&record.id)?,
        false => None,
    };
    let arguments = record
        .arguments
        .iter()
        .map(|it| ("arguments", it.to_string()));
    let facts = arguments
        .chain(story::deeds(page.root(), &record))
        .chain(story::remarks(&record));
    Ok(Call {
        frame: page.frame("activity"),
        actor: story::actor(&record),
        ending: story::ending(&record),
        facts: facts.collect(),
        diffs: (kept.as_ref()).map(|it| {
            page.diffs(Excerpt::new(
                &it.entry.excerpt.changes,
                MAX_CHANGES,
                MAX_DIFF_BYTES,
            ))
        }),
        undone_by: kept.and_then(|it| it.undone_by),
        record,
    })
}

#[derive(Deserialize)]
pub struct ToUndo {
    id: Option<String>,
    run: Option<String>,
}

#[derive(Template)]
#[template(path = "undone.html")]
struct UndoneScreen {
    frame: Frame,
    diffs: Diffs,
    undone: Undone,
}

pub async fn undo(State(page): State<Page>, Form(wanted): Form<ToUndo>) -> Response {
    let undo = move |page: &Page| {
        let target =
            (wanted.id.as_deref().map(Target::Call)).or(wanted.run.as_deref().map(Target::Run));
        let target = target.ok_or_else(|| Error::new("Name a call or a run to undo."))?;
        let undone = Changes::of(&page.project.host)?.undo(target, false)?;
        let undone = undone.map_err(|error| {
            Error::new(format!(
                "{error}\n{}",
                error.hint.as_deref().unwrap_or_default()
            ))
        })?;
        Ok(UndoneScreen {
            frame: page.frame("activity"),
            diffs: page.diffs(Excerpt::new(&undone.changes, MAX_CHANGES, 0)),
            undone,
        })
    };
    page.show(StatusCode::CONFLICT, undo).await
}
