//! HTTP requests, and the one place where the engine waits.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use rquickjs::convert::List;
use rquickjs::{Ctx, Object, Result};
use toolcell_sdk::glue::{block_on, component::sleep};
use toolcell_sdk::http::{self, Request, Response};

use crate::binding::{Bytes, Contents, provide};

/// As many as `fetch` follows.
const MAX_REDIRECTS: usize = 20;

enum Done {
    Head(Response),
    Body(Vec<u8>),
}

type Work = Pin<Box<dyn Future<Output = std::result::Result<Done, http::Error>>>>;

// Both are keyed by a number that the bundle gives to each request.
thread_local! {
    static RUNNING: RefCell<BTreeMap<u32, Work>> = RefCell::default();
    static UNREAD: RefCell<BTreeMap<u32, Response>> = RefCell::default();
}

pub fn provide_to(host: &Object<'_>) -> Result<()> {
    provide!(host, {
        send: send,
        receive: receive,
        abort: |id: u32| {
            RUNNING.with_borrow_mut(|running| running.remove(&id));
            UNREAD.with_borrow_mut(|unread| unread.remove(&id));
        },
        wait: wait,
    });
    Ok(())
}

pub fn close_all() {
    RUNNING.take();
    UNREAD.take();
}

fn send(
    id: u32,
    List((method, url)): List<(String, String)>,
    headers: Vec<List<(String, String)>>,
    Contents(body): Contents,
    follows_redirects: bool,
) {
    let mut request = Request::new(method, url).body(body);
    for List((name, value)) in headers {
        request = request.header(name, value);
    }
    let request = request.follow_redirects(if follows_redirects { MAX_REDIRECTS } else { 0 });
    let work = Box::pin(async { request.send().await.map(Done::Head) });
    RUNNING.with_borrow_mut(|running| running.insert(id, work));
}

/// Starts to read a response's body. False if an earlier call had the response.
fn receive(id: u32) -> bool {
    let Some(response) = UNREAD.with_borrow_mut(|unread| unread.remove(&id)) else {
        return false;
    };
    let work = Box::pin(async { response.bytes().await.map(Done::Body) });
    RUNNING.with_borrow_mut(|running| running.insert(id, work));
    true
}

/// Waits until a head or a body has arrived or failed, and gives it. Gives nothing after `milliseconds`.
fn wait(ctx: Ctx<'_>, milliseconds: Option<f64>) -> Result<Option<Object<'_>>> {
    let patience = milliseconds.map(|it| Duration::try_from_secs_f64(it / 1e3).unwrap_or_default());
    let mut timer = patience.map(|patience| Box::pin(sleep(patience)));
    let first = block_on(poll_fn(|context| {
        let ended = RUNNING.with_borrow_mut(|running| {
            (running.iter_mut()).find_map(|(id, work)| match work.as_mut().poll(context) {
                Poll::Ready(done) => Some((*id, done)),
                Poll::Pending => None,
            })
        });
        match (ended, &mut timer) {
            (Some(ended), _) => Poll::Ready(Some(ended)),
            (None, Some(timer)) => timer.as_mut().poll(context).map(|()| None),
            (None, None) => Poll::Pending,
        }
    }));
    let Some((id, done)) = first else {
        return Ok(None);
    };
    RUNNING.with_borrow_mut(|running| running.remove(&id));
    let arrival = Object::new(ctx.clone())?;
    arrival.set("id", id)?;
    match done {
        Err(error) => arrival.set("error", error.to_string())?,
        Ok(Done::Body(bytes)) => arrival.set("body", Bytes::new(ctx, bytes)?)?,
        Ok(Done::Head(response)) => {
            arrival.set("status", response.status())?;
            arrival.set("url", response.url())?;
            arrival.set("headers", Vec::from_iter(response.headers().map(List)))?;
            UNREAD.with_borrow_mut(|unread| unread.insert(id, response));
        }
    }
    Ok(Some(arrival))
}
