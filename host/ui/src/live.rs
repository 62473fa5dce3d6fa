//! Tells an open page when there is something new. Calls know from the same stream that a person is there to ask.

use std::convert::Infallible;
use std::time::Duration;

use axum::extract::State;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Sse};
use futures_util::stream;
use tokio::runtime::Handle;
use toolcell_store::Presence;

use crate::screen::Page;

const POLL: Duration = Duration::from_millis(250);
/// How long a page still counts as open after its stream has ended, as it does at each click on a link.
const GRACE: Duration = Duration::from_secs(3);

struct Watcher(Option<Presence>);

impl Drop for Watcher {
    fn drop(&mut self) {
        if let (Some(presence), Ok(runtime)) = (self.0.take(), Handle::try_current()) {
            runtime.spawn(async move {
                tokio::time::sleep(GRACE).await;
                drop(presence);
            });
        }
    }
}

/// Each event is the number of calls that wait.
pub async fn events(State(page): State<Page>) -> impl IntoResponse {
    // No call may wait for a page on which nobody can answer.
    let watcher = Watcher(
        page.may_change
            .then(|| page.project.host.questions.watch().ok())
            .flatten(),
    );
    let events = stream::unfold((page, watcher, None), |(page, watcher, told)| async move {
        let host = page.project.host.clone();
        loop {
            if told.is_some() {
                tokio::time::sleep(POLL).await;
            }
            let now = (host.audit.revision(), host.questions.names());
            if told.as_ref() != Some(&now) {
                let event = Event::default().data(now.1.len().to_string());
                return Some((Ok::<_, Infallible>(event), (page, watcher, Some(now))));
            }
        }
    });
    Sse::new(events).keep_alive(KeepAlive::new().interval(GRACE))
}
