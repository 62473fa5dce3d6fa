//! Work that is usually done at once, and otherwise goes on in the background, so that whoever asks is not held up.
//!
//! A failure stands only for a while. The work is then tried again, less often the longer it keeps failing.

use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use tokio::task::AbortHandle;
use toolcell_core::{Error, ProblemKind};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// After a failed compilation, the pause is at least this many times as long as that took.
const REST_PER_COMPILE: u32 = 10;

pub enum Standing<T> {
    Done(T),
    /// The work is going on, and has not failed before.
    Underway,
    /// The last attempt failed. Another may be going on.
    Failed(Error),
}

pub struct Job<T> {
    running: Option<Running<T>>,
    failure: Option<Failure>,
}

/// An attempt in the background. Dropping this stops it.
struct Running<T> {
    began: Instant,
    ended: Arc<OnceLock<Ended<T>>>,
    task: AbortHandle,
}

type Ended<T> = (Result<T, Error>, Instant);

struct Failure {
    error: Error,
    pause: Duration,
    stands_until: Instant,
}

/// Tells of an attempt's end, also if it panicked or its runtime was shut down.
struct Herald<T, F: Fn()> {
    ended: Arc<OnceLock<Ended<T>>>,
    on_end: F,
}

impl<T, F: Fn()> Herald<T, F> {
    fn report(&self, result: Result<T, Error>) {
        self.ended.get_or_init(|| (result, Instant::now()));
    }
}

impl<T, F: Fn()> Drop for Herald<T, F> {
    fn drop(&mut self) {
        self.report(Err(Error::new("loading it was cut short")));
        (self.on_end)();
    }
}

impl<T> Drop for Running<T> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl<T> Default for Job<T> {
    fn default() -> Self {
        Self {
            running: None,
            failure: None,
        }
    }
}

impl<T: Clone + Send + Sync + 'static> Job<T> {
    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// Takes in the attempt in the background, if that has ended. Gives its value if it succeeded.
    pub fn collect(&mut self) -> Option<T> {
        let running = self.running.as_ref()?;
        let (began, (result, ended)) = (running.began, running.ended.get()?.clone());
        self.running = None;
        self.note(result, began, ended).ok()
    }

    /// Lets the next attempt begin at once, since what it depends on has changed.
    pub fn forget_failure(&mut self) {
        self.failure = None;
    }

    /// Does `work`, however long it takes.
    pub async fn complete(&mut self, work: impl Future<Output = Result<T, Error>>) -> Standing<T> {
        let began = Instant::now();
        let result = work.await;
        (self.note(result, began, Instant::now())).map_or_else(Standing::Failed, Standing::Done)
    }

    /// Begins `work`, unless an attempt is going on or a failure still stands. If it has to wait for anything, it
    /// moves to the background, and calls `on_end` once [`Self::collect`] has something to take in.
    pub fn advance(
        &mut self,
        work: impl Future<Output = Result<T, Error>> + Send + 'static,
        on_end: impl Fn() + Send + 'static,
    ) -> Standing<T> {
        let began = Instant::now();
        let is_resting = (self.failure.as_ref()).is_some_and(|last| began < last.stands_until);
        if !self.is_running() && !is_resting {
            // Tokio must not make work that could finish wait merely to be fair to other tasks.
            let mut work = Box::pin(tokio::task::unconstrained(work));
            if let Poll::Ready(result) = work.as_mut().poll(&mut Context::from_waker(Waker::noop()))
            {
                // An attempt that waited for nothing is cheap to repeat, so its failure is not kept.
                self.failure = None;
                return result.map_or_else(Standing::Failed, Standing::Done);
            }
            let ended = Arc::new(OnceLock::new());
            let herald = Herald {
                ended: ended.clone(),
                on_end,
            };
            let task = tokio::spawn(async move {
                let result = work.await;
                herald.report(result);
            });
            self.running = Some(Running {
                began,
                ended,
                task: task.abort_handle(),
            });
        }
        match &self.failure {
            Some(last) => Standing::Failed(last.error.clone()),
            None => Standing::Underway,
        }
    }

    fn note(
        &mut self,
        result: Result<T, Error>,
        began: Instant,
        ended: Instant,
    ) -> Result<T, Error> {
        let last = self.failure.take();
        result.inspect_err(|error| {
            let pause = last.map_or(FIRST_PAUSE, |last| LONGEST_PAUSE.min(last.pause * 2));
            let rest = match error.kind() {
                ProblemKind::Plugin => pause.max((ended - began) * REST_PER_COMPILE),
                _ => pause,
            };
            self.failure = Some(Failure {
                error: error.clone(),
                pause,
                stands_until: ended + rest,
            });
        })
    }
}
