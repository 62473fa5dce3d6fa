//! The time between a client's last reply and its next request. Work that is left for then keeps nobody waiting.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

type Chore = Box<dyn FnOnce() + Send>;

/// The next pause of one connection. It holds one chore at most, so what is put off cannot pile up.
#[derive(Default)]
pub struct Pause {
    is_near: AtomicBool,
    chore: Mutex<Option<Chore>>,
}

impl Pause {
    /// Is told how many requests wait for their reply, whenever that changes. At none, it does the chore.
    pub fn note_waiting(&self, requests: usize) {
        self.is_near.store(requests == 1, Ordering::Relaxed);
        let chore = self.chore.lock().take_if(|_| requests == 0);
        chore.into_iter().for_each(|chore| chore());
    }

    /// Whether the reply that is being made is the last one that the client waits for.
    pub fn is_near(&self) -> bool {
        self.is_near.load(Ordering::Relaxed)
    }

    /// Leaves `chore` for the pause. An earlier one is dropped undone, so nothing may depend on it.
    pub fn leave(&self, chore: impl FnOnce() + Send + 'static) {
        *self.chore.lock() = Some(Box::new(chore));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn only_the_latest_chore_is_done_and_only_once_no_request_waits() {
        let (pause, (doing, done)) = (Pause::default(), mpsc::channel());
        for name in ["earlier", "later"] {
            let doing = doing.clone();
            pause.leave(move || doing.send(name).unwrap());
        }
        for (requests, is_near, chores) in [
            (2, false, vec![]),
            (1, true, vec![]),
            (0, false, vec!["later"]),
            (0, false, vec![]),
        ] {
            pause.note_waiting(requests);
            assert_eq!(pause.is_near(), is_near);
            assert_eq!(Vec::from_iter(done.try_iter()), chores);
        }
    }
}
