//! Moves a guest that keeps computing off the async workers, where it would hold up every other call.

use std::future::poll_fn;
use std::num::NonZero;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use futures_util::future::BoxFuture;
use tokio::sync::Semaphore;
use wasmtime::UpdateDeadline;

use crate::lock;

const TICKS_IN_A_TURN: u64 = 2;

/// The ticks that a guest has met since it last waited.
#[derive(Default)]
pub struct Pace(AtomicU32);

impl Pace {
    /// The first tick may have come while the guest waited, or just as it began.
    pub fn on_tick(&self) -> UpdateDeadline {
        match self.0.fetch_add(1, Ordering::Relaxed) {
            0 => UpdateDeadline::Continue(1),
            _ => UpdateDeadline::Yield(TICKS_IN_A_TURN),
        }
    }

    fn poll<T>(&self, guest: &mut Guest<T>, ticks: u32, context: &mut Context<'_>) -> Step<T> {
        self.0.store(ticks, Ordering::Relaxed);
        match guest.as_mut().poll(context) {
            Poll::Ready(value) => Step::Done(value),
            Poll::Pending if self.0.load(Ordering::Relaxed) > 1 => Step::Computing,
            Poll::Pending => Step::Waiting,
        }
    }
}

type Guest<T> = BoxFuture<'static, T>;

enum Step<T> {
    Done(T),
    Waiting,
    Computing,
}

/// A guest that another thread may be running. Dropping this ends it there and then, or with its turn.
struct Lent<T>(Arc<Mutex<Option<Guest<T>>>>);

impl<T> Drop for Lent<T> {
    fn drop(&mut self) {
        lock(&self.0).take();
    }
}

/// Computing guests take turns on all cores but one, which is left to short calls.
pub struct Turns(Semaphore);

impl Turns {
    pub fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self(Semaphore::new(cores.max(2) - 1))
    }

    pub async fn drive<T: Send + 'static>(
        &self,
        pace: &Arc<Pace>,
        mut guest: Guest<T>,
    ) -> wasmtime::Result<T> {
        loop {
            let in_place = poll_fn(|context| match pace.poll(&mut guest, 0, context) {
                Step::Done(value) => Poll::Ready(Some(value)),
                Step::Computing => Poll::Ready(None),
                Step::Waiting => Poll::Pending,
            });
            if let Some(value) = in_place.await {
                return Ok(value);
            }
            let lent = Lent(Arc::new(Mutex::new(Some(guest))));
            if let Some(value) = Box::pin(self.compute(pace, &lent)).await? {
                return Ok(value);
            }
            guest = lock(&lent.0).take().ok_or_else(|| wasmtime::format_err!("the guest is gone"))?;
        }
    }

    /// Gives the guest turns until it is done, or until it waits for something.
    async fn compute<T: Send + 'static>(
        &self,
        pace: &Arc<Pace>,
        lent: &Lent<T>,
    ) -> wasmtime::Result<Option<T>> {
        loop {
            let (_turn, pace, guest) = (self.0.acquire().await?, pace.clone(), lent.0.clone());
            // No waker is needed, since a guest that waits is polled again by its own task.
            let turn = move || {
                lock(&guest)
                    .as_mut()
                    .map(|guest| pace.poll(guest, 1, &mut Context::from_waker(Waker::noop())))
            };
            match tokio::task::spawn_blocking(turn).await? {
                Some(Step::Computing) => {}
                Some(Step::Done(value)) => return Ok(Some(value)),
                Some(Step::Waiting) | None => return Ok(None),
            }
        }
    }
}
