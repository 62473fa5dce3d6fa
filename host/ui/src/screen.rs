//! What all screens share: the frame around them, diffs, and the escaping of every value.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use askama::Template;
use askama::filters::Escaper;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use toolcell_core::changes::Excerpt;
use toolcell_core::{Change, Error, text};
use toolcell_manage::show::story;
use toolcell_project::Project;

/// Escapes for HTML, and also spells out what would be invisible or would reorder the text around it.
#[derive(Clone, Copy)]
pub struct Visible;

impl Escaper for Visible {
    fn write_escaped_str<W: fmt::Write>(&self, to: W, value: &str) -> fmt::Result {
        let visible = text::multi_line(value).replace('\n', "\\n");
        askama::filters::Html.write_escaped_str(to, &visible)
    }
}

#[derive(Clone)]
pub struct Page {
    pub project: Arc<Project>,
    /// Whether the person may approve and undo here.
    pub may_change: bool,
}

/// What `base.html` shows around a screen.
pub struct Frame {
    /// The tab that it belongs to.
    pub tab: &'static str,
    pub project: String,
    pub root: String,
    pub waiting: usize,
    pub may_change: bool,
}

#[derive(Template)]
#[template(path = "problem.html")]
struct Problem {
    frame: Frame,
    message: String,
}

impl Page {
    pub fn root(&self) -> &Path {
        &self.project.host.location.root
    }

    pub fn frame(&self, tab: &'static str) -> Frame {
        Frame {
            tab,
            project: self
                .root()
                .file_name()
                .unwrap_or_default()
                .display()
                .to_string(),
            root: self.root().display().to_string(),
            waiting: self.project.host.questions.names().len(),
            may_change: self.may_change,
        }
    }

    /// Shows the screen that `make` gives, or else its error with the status `failure`. `make` may block.
    pub async fn show<S: Template>(
        self,
        failure: StatusCode,
        make: impl FnOnce(&Self) -> Result<S, Error> + Send + 'static,
    ) -> Response {
        let shown = tokio::task::spawn_blocking(move || -> askama::Result<_> {
            match make(&self) {
                Ok(screen) => Ok((StatusCode::OK, Html(screen.render()?))),
                Err(error) => {
                    let problem = Problem {
                        frame: self.frame(""),
                        message: error.to_string(),
                    };
                    Ok((failure, Html(problem.render()?)))
                }
            }
        });
        match shown.await {
            Ok(Ok(screen)) => screen.into_response(),
            _ => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    }

    /// The changes as `changes.html` shows them, with the project's secrets masked.
    pub fn diffs(&self, mut excerpt: Excerpt) -> Diffs {
        self.project
            .last_snapshot()
            .masks
            .all()
            .changes(&mut excerpt.changes);
        let file = |change: Change| {
            let change = story::relative(self.root(), change);
            let lines = change
                .diff
                .iter()
                .flat_map(|diff| diff.split_terminator('\n'));
            FileDiff {
                kind: change.kind.to_string(),
                subject: story::subject(&change),
                lines: lines
                    .map(|line| (class_of(line), line.to_owned()))
                    .collect(),
            }
        };
        Diffs {
            files: excerpt.changes.into_iter().map(file).collect(),
            summary: excerpt.summary,
            more: excerpt.more,
        }
    }
}

pub struct Diffs {
    pub summary: String,
    pub files: Vec<FileDiff>,
    pub more: usize,
}

pub struct FileDiff {
    pub kind: String,
    pub subject: String,
    /// Each line, after its class in the style sheet.
    pub lines: Vec<(&'static str, String)>,
}

/// A line of a file always has a mark in front, so it cannot choose another class.
fn class_of(line: &str) -> &'static str {
    match line.as_bytes().first() {
        Some(b'+') => "added",
        Some(b'-') => "removed",
        Some(b' ') => "same",
        _ => "aside",
    }
}
