//! Measures a run's time against its limit. The time that a person takes to answer does not count.

use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_util::poll;
use parking_lot::Mutex;

/// How often a run that is nearly out of time looks whether its clock is going again.
const GLANCE: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Clock(Mutex<Stops>);

#[derive(Default)]
struct Stops {
    /// How many questions are open, and since when there has been one.
    open: Option<(usize, Instant)>,
    /// How long the earlier ones took.
    past: Duration,
}

/// Keeps a clock stopped until it is dropped.
pub struct Stopped<'a>(&'a Clock);

impl Clock {
    pub fn stop(&self) -> Stopped<'_> {
        self.0.lock().open.get_or_insert((0, Instant::now())).0 += 1;
        Stopped(self)
    }

    /// How long it has been stopped in all, and whether it is now.
    fn stopped(&self) -> (Duration, bool) {
        let stops = self.0.lock();
        let going_on = stops.open.map(|(_, since)| since.elapsed());
        (
            stops.past + going_on.unwrap_or_default(),
            going_on.is_some(),
        )
    }

    /// Gives None, and drops `work`, once that has taken `limit`.
    pub async fn within<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        let (started, mut work) = (Instant::now(), pin!(work));
        let (stopped_earlier, _) = self.stopped();
        // Most runs never wait, and so need no timer.
        if let Poll::Ready(done) = poll!(&mut work) {
            return Some(done);
        }
        loop {
            let (stopped, is_stopped) = self.stopped();
            let mut left =
                limit.saturating_sub(started.elapsed().saturating_sub(stopped - stopped_earlier));
            if is_stopped {
                left = left.max(GLANCE);
            } else if left.is_zero() {
                return None;
            }
            if let Ok(done) = tokio::time::timeout(left, &mut work).await {
                return Some(done);
            }
        }
    }
}

impl Drop for Stopped<'_> {
    fn drop(&mut self) {
        let mut stops = self.0.0.lock();
        match stops.open.take() {
            Some((1, since)) => stops.past += since.elapsed(),
            open => stops.open = open.map(|(count, since)| (count - 1, since)),
        }
    }
}
