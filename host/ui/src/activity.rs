//! The newest calls, grouped by run.

use askama::Template;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde::Deserialize;
use toolcell_core::{AuditRecord, Error, text};
use toolcell_manage::show::{AuditFilter, AuditReader, story};

use crate::screen::{Frame, Page};

const MAX_CALLS: usize = 200;
const MAX_BRIEF_BYTES: usize = 300;

/// The form's fields. An empty one filters nothing.
#[derive(Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct Filters {
    show: String,
    tool: String,
    path: String,
    client: String,
    run: String,
}

#[derive(Template)]
#[template(path = "activity.html")]
struct Activity {
    frame: Frame,
    filters: Filters,
    is_filtered: bool,
    runs: Vec<Run>,
    has_more: bool,
}

struct Run {
    id: String,
    client: Option<String>,
    calls: Vec<Row>,
    /// Whether the history has a call of it that is not undone.
    can_be_undone: bool,
}

struct Row {
    id: String,
    time: String,
    actor: String,
    ending: String,
    brief: String,
    is_undone: bool,
    /// How the call brought strangers' text into its conversation.
    exposed: Option<String>,
}

pub async fn show(State(page): State<Page>, Query(filters): Query<Filters>) -> Response {
    page.show(StatusCode::INTERNAL_SERVER_ERROR, |page| {
        activity(page, filters)
    })
    .await
}

fn activity(page: &Page, filters: Filters) -> Result<Activity, Error> {
    let mut log = AuditReader::of(&page.project.host);
    let given = |field: &str| Some(field.trim().to_owned()).filter(|it| !it.is_empty());
    let filter = AuditFilter {
        tool: given(&filters.tool),
        client: given(&filters.client),
        run: given(&filters.run),
        path: given(&filters.path).map(|path| log.real_path(&page.root().join(path))),
        changes: filters.show == "changes",
        denied: filters.show == "denied",
        failed: filters.show == "failed",
        ..AuditFilter::default()
    };
    let found = log.newest(&filter, MAX_CALLS)?;
    let mut runs = Vec::new();
    found
        .records
        .iter()
        .for_each(|record| add(page, &mut runs, record));
    Ok(Activity {
        frame: page.frame("activity"),
        is_filtered: filters != Filters::default(),
        filters,
        runs,
        has_more: found.more > 0,
    })
}

fn add(page: &Page, runs: &mut Vec<Run>, record: &AuditRecord) {
    let at = runs
        .iter()
        .position(|run| run.id == record.run)
        .unwrap_or(runs.len());
    if at == runs.len() {
        runs.push(Run {
            id: record.run.clone(),
            client: (record.client.as_ref())
                .map(|it| toolcell_core::text::caller(it, record.subject.as_deref())),
            calls: Vec::new(),
            can_be_undone: false,
        });
    }
    // The calls are worth showing even if the history cannot be read.
    let history = &page.project.host.history;
    let is_kept =
        record.has_changed_something() && history.find(&record.id).is_ok_and(|it| it.is_some());
    let is_undone = is_kept && history.undone_by(&record.id).is_ok_and(|it| it.is_some());
    runs[at].can_be_undone |= is_kept && !is_undone && !record.is_of_command();
    runs[at].calls.push(Row {
        id: record.id.clone(),
        time: record.time.clone(),
        actor: story::actor(record),
        ending: story::ending(record),
        brief: text::shorten(&story::brief(page.root(), record), MAX_BRIEF_BYTES).into_owned(),
        is_undone,
        exposed: record.exposed.clone(),
    });
}
