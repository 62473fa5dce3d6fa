//! The calls that wait for a person, and that person's answers.

use askama::Template;
use axum::extract::{Form, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;
use toolcell_core::Error;
use toolcell_store::Question;

use crate::screen::{Diffs, Frame, Page};

#[derive(Template)]
#[template(path = "approvals.html")]
struct Approvals {
    frame: Frame,
    questions: Vec<(Question, Option<Diffs>)>,
}

pub async fn show(State(page): State<Page>) -> Response {
    let approvals = |page: &Page| {
        let with_diffs = |mut question: Question| {
            let diffs = question.changes.take().map(|it| page.diffs(it));
            (question, diffs)
        };
        Ok(Approvals {
            frame: page.frame("approvals"),
            questions: page
                .project
                .host
                .questions
                .open()
                .into_iter()
                .map(with_diffs)
                .collect(),
        })
    };
    page.show(StatusCode::INTERNAL_SERVER_ERROR, approvals)
        .await
}

#[derive(Deserialize)]
pub struct Answer {
    question: String,
    answer: String,
}

pub async fn answer(
    State(page): State<Page>,
    Form(Answer { question, answer }): Form<Answer>,
) -> Response {
    let answered =
        tokio::task::block_in_place(|| page.project.host.questions.answer(&question, &answer));
    let problem = match answered {
        Ok(true) => return Redirect::to("approvals").into_response(),
        Ok(false) => Error::new("That call no longer waits, so your answer has changed nothing."),
        Err(error) => error,
    };
    page.show(StatusCode::CONFLICT, |_| Err::<Approvals, _>(problem))
        .await
}
