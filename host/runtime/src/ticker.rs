//! Advances the engines' epochs while guests run. That interrupts each of them, so that even one in
//! an endless loop can be timed out or cancelled. The thread sleeps while no guest runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

const TICK: Duration = Duration::from_millis(1);
/// How long the thread ticks on with no guest. That spares a busy server from waking it for every
/// call.
const IDLE_TICKS: u32 = 100;

pub struct Ticker {
    /// How many guests are running. It is set to None on drop, which tells the thread to end.
    running: Option<Arc<AtomicUsize>>,
    thread: Thread,
}

/// Keeps the epoch moving until it is dropped.
pub struct Ticking<'a>(Option<&'a AtomicUsize>);

impl Ticker {
    pub fn start(engines: Vec<wasmtime::Engine>) -> std::io::Result<Self> {
        let running = Arc::new(AtomicUsize::new(0));
        let watched = Arc::downgrade(&running);
        let tick = move || {
            let mut idle = 0;
            while let Some(guests) = watched
                .upgrade()
                .map(|running| running.load(Ordering::SeqCst))
            {
                idle = if guests == 0 { idle + 1 } else { 0 };
                if idle > IDLE_TICKS {
                    thread::park();
                    idle = 0;
                }
                thread::sleep(TICK);
                engines.iter().for_each(wasmtime::Engine::increment_epoch);
            }
        };
        let thread = thread::Builder::new()
            .name("toolcell-ticker".into())
            .spawn(tick)?
            .thread()
            .clone();
        Ok(Self {
            running: Some(running),
            thread,
        })
    }

    pub fn keep_ticking(&self) -> Ticking<'_> {
        if self
            .running
            .as_ref()
            .is_some_and(|running| running.fetch_add(1, Ordering::SeqCst) == 0)
        {
            self.thread.unpark();
        }
        Ticking(self.running.as_deref())
    }
}

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        if let Some(running) = self.0 {
            running.fetch_sub(1, Ordering::SeqCst);
        }
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.running = None;
        self.thread.unpark();
    }
}
