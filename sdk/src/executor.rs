//! Runs an `async` tool to its end on the plugin's only thread.
//!
//! While the tool waits, the host blocks on everything that it awaits, so its requests overlap. A
//! wait that can never end is a panic, and not a hang.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use crate::host;

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Runs a future to its end.
///
/// # Panics
///
/// If the future waits for something that a plugin cannot have, such as another thread.
pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    let woken = Arc::new(Woken::default());
    let waker = Waker::from(woken.clone());
    let mut future = pin!(future.into_future());
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        while !woken.0.swap(false, Ordering::Relaxed) {
            assert!(
                host::wake_next(),
                "the tool awaits something that nothing will complete"
            );
        }
    }
}
