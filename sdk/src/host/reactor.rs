//! Waits for many WASI pollables at once, which is what lets requests overlap.

use std::cell::RefCell;
use std::future::poll_fn;
use std::rc::{Rc, Weak};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use wasip2::clocks::monotonic_clock;
use wasip2::io::poll::{Pollable, poll};

use crate::{Error, Result};

struct Waiter {
    /// The pollable that is awaited, followed by a timer if there is a deadline.
    pollables: Vec<Pollable>,
    waker: RefCell<Option<Waker>>,
}

thread_local! {
    /// The waiters to poll. The references are weak, because a pollable has to be dropped before
    /// the resource that it came from.
    static WAITING: RefCell<Vec<Weak<Waiter>>> = const { RefCell::new(Vec::new()) };
}

/// Waits until `pollable` is ready, or fails at the deadline.
pub(super) async fn ready(pollable: Pollable, deadline: Option<Instant>) -> Result<()> {
    let mut pollables = vec![pollable];
    if let Some(deadline) = deadline {
        let left = deadline
            .saturating_duration_since(Instant::now())
            .as_nanos();
        pollables.push(monotonic_clock::subscribe_duration(
            left.try_into().unwrap_or(u64::MAX),
        ));
    }
    let waiter = Rc::new(Waiter {
        pollables,
        waker: RefCell::new(None),
    });
    poll_fn(|context| {
        if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Poll::Ready(Err(Error::timed_out()));
        }
        if waiter.pollables[0].ready() {
            return Poll::Ready(Ok(()));
        }
        if waiter
            .waker
            .replace(Some(context.waker().clone()))
            .is_none()
        {
            WAITING.with_borrow_mut(|waiting| waiting.push(Rc::downgrade(&waiter)));
        }
        Poll::Pending
    })
    .await
}

/// Waits for `duration`, while requests go on.
pub async fn sleep(duration: Duration) {
    let nanoseconds = duration.as_nanos().try_into().unwrap_or(u64::MAX);
    let _ = ready(monotonic_clock::subscribe_duration(nanoseconds), None).await;
}

/// Blocks until something awaited is ready, and wakes its task. False if nothing is awaited.
pub(crate) fn wake_next() -> bool {
    let waiters: Vec<_> = WAITING.take().iter().filter_map(Weak::upgrade).collect();
    if waiters.is_empty() {
        return false;
    }
    let (owners, pollables): (Vec<_>, Vec<_>) = waiters
        .iter()
        .flat_map(|waiter| {
            waiter
                .pollables
                .iter()
                .map(move |pollable| (waiter, pollable))
        })
        .unzip();
    for index in poll(&pollables) {
        if let Some(waker) = owners[index as usize].waker.take() {
            waker.wake();
        }
    }
    let pending = waiters
        .iter()
        .filter(|waiter| waiter.waker.borrow().is_some());
    WAITING.with_borrow_mut(|waiting| waiting.extend(pending.map(Rc::downgrade)));
    true
}
