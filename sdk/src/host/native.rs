//! The stand-in host that `testing` controls. Each thread has its own, so tests do not disturb each
//! other, and it sends no request.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Instant;

use serde_json::Value;

use super::records::{Log, Progress, Reply, SentRequest};
use super::values::{Failure, Incoming, Outgoing};
use crate::{Caller, Context, Error, Level, Reach, Result};

type OtherTool = Rc<dyn Fn(Value) -> Result<Value, Failure>>;

#[derive(Default)]
pub(crate) struct StandIn {
    pub caller: Caller,
    pub tools: BTreeMap<String, OtherTool>,
    pub state: Option<Vec<u8>>,
    pub reach: Reach,
    pub progress: Vec<Progress>,
    pub logs: Vec<Log>,
    pub replies: Vec<(String, url::Url, Reply)>,
    pub requests: Vec<SentRequest>,
}

thread_local! {
    pub(crate) static HOST: RefCell<StandIn> = RefCell::default();
}

pub(crate) fn progress(done: f64, total: Option<f64>, message: Option<&str>) {
    HOST.with_borrow_mut(|host| {
        host.progress.push(Progress {
            done,
            total,
            message: message.map(Into::into),
        })
    });
}

pub(crate) fn log(level: Level, message: &str) {
    HOST.with_borrow_mut(|host| {
        host.logs.push(Log {
            level,
            message: message.into(),
        })
    });
}

pub(crate) fn reach() -> Reach {
    HOST.with_borrow(|host| host.reach.clone())
}

pub(crate) fn caller() -> Caller {
    HOST.with_borrow(|host| host.caller)
}

/// The stand-in has no kinds of failure, so the tool's own error is all that a test sees.
pub(crate) fn result_too_large() {}

pub(crate) fn get_state() -> Result<Option<Vec<u8>>> {
    Ok(HOST.with_borrow(|host| host.state.clone()))
}

pub(crate) fn set_state(value: &[u8]) -> Result<()> {
    HOST.with_borrow_mut(|host| host.state = Some(value.into()));
    Ok(())
}

/// Canned replies come at once, so nothing is ever awaited.
pub(crate) fn wake_next() -> bool {
    false
}

/// Awaiting this makes a future not `Send`, as the real host's futures are not. Code that would not
/// compile as a plugin then does not compile in a test either.
fn on_this_thread() -> impl Future {
    std::future::ready(std::marker::PhantomData::<*const ()>)
}

pub(crate) struct Body(Vec<u8>);

impl Body {
    /// A canned body never keeps its reader waiting.
    pub fn give_up_after(&mut self, _patience: std::time::Duration) {}

    pub async fn chunk(&mut self) -> Result<Option<Vec<u8>>> {
        on_this_thread().await;
        Ok(Some(std::mem::take(&mut self.0)).filter(|chunk| !chunk.is_empty()))
    }
}

pub(crate) async fn send(
    Outgoing {
        method,
        url,
        headers,
        body,
        deadline,
    }: &Outgoing,
) -> Result<Incoming<Body>> {
    on_this_thread().await;
    if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
        return Err(Error::timed_out());
    }
    HOST.with_borrow_mut(|host| {
        host.requests.push(SentRequest {
            method: method.clone(),
            url: url.to_string(),
            headers: headers.clone(),
            body: body.clone(),
        });
        let canned = host
            .replies
            .iter()
            .rfind(|canned| (&canned.0, &canned.1) == (method, url));
        let (.., reply) =
            canned.with_context(|| format!("the test gave `respond` no reply for {url}"))?;
        Ok(Incoming {
            status: reply.status,
            headers: reply.headers.clone(),
            body: Body(reply.body.clone()),
        })
    })
}
