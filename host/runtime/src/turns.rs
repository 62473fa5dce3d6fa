//! Moves a guest that keeps computing off the async workers, where it would hold up every other
//! call.
//!
//! A guest starts on its own task. If it computes through two ticks of the epoch without waiting,
//! it is lent to a thread on which such guests take turns. It returns to its task when it waits for
//! something or is done.
//!
//! Turns go to clients, and a client's calls share its turns. So a client gains nothing over the
//! others by making more calls.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::task::{Context, Poll, Waker};
use std::{io, thread};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use wasmtime::UpdateDeadline;

const TICKS_IN_A_TURN: u64 = 2;

/// Counts the ticks that have interrupted a guest since it last waited.
#[derive(Default)]
pub struct Pace(AtomicU32);

impl Pace {
    /// Makes the guest yield from its second tick on. The first proves nothing, since it may have
    /// come while the guest waited or just as it began.
    pub fn on_tick(&self) -> UpdateDeadline {
        match self.0.fetch_add(1, Ordering::Relaxed) {
            0 => UpdateDeadline::Continue(1),
            _ => UpdateDeadline::Yield(TICKS_IN_A_TURN),
        }
    }

    /// Polls the guest once, with the count starting at `ticks`, and tells why it stopped.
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

/// A guest that another thread may be running. Dropping this waits for its turn to end, if it is in
/// one, and then drops the guest.
struct Lent<T>(Arc<Mutex<Option<Guest<T>>>>);

impl<T> Drop for Lent<T> {
    fn drop(&mut self) {
        self.0.lock().take();
    }
}

/// Gives a guest one turn, and says whether it wants another.
type Turn = Box<dyn FnMut() -> bool + Send>;

/// Computing guests take turns on all cores but one, which is left to short calls.
pub struct Turns(Arc<Mutex<Line>>);

struct Line {
    /// The clients that have a guest here, with the one whose last turn ended longest ago first.
    clients: Vec<Client>,
    free_cores: usize,
}

struct Client {
    name: Arc<str>,
    waiting: VecDeque<Turn>,
    /// How many of its guests are having a turn.
    running: usize,
}

impl Line {
    fn join(&mut self, name: &str, turn: Turn) {
        match self.clients.iter_mut().find(|client| *client.name == *name) {
            Some(client) => client.waiting.push_back(turn),
            None => self.clients.push(Client {
                name: name.into(),
                waiting: VecDeque::from([turn]),
                running: 0,
            }),
        }
    }

    /// The next turn, which goes to the first of the clients that are using the fewest cores.
    fn begin_turn(&mut self) -> Option<(Arc<str>, Turn)> {
        let client = (self.clients.iter_mut())
            .filter(|client| !client.waiting.is_empty())
            .min_by_key(|client| client.running)?;
        client.running += 1;
        Some((client.name.clone(), client.waiting.pop_front()?))
    }

    /// Sends the client to the back of the line, with its guest if that wants another turn.
    fn end_turn(&mut self, name: &str, unfinished: Option<Turn>) {
        let Some(at) = self.clients.iter().position(|client| *client.name == *name) else {
            return;
        };
        let mut client = self.clients.remove(at);
        client.running -= 1;
        client.waiting.extend(unfinished);
        if client.running > 0 || !client.waiting.is_empty() {
            self.clients.push(client);
        }
    }
}

impl Turns {
    pub fn new() -> Self {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        Self(Arc::new(Mutex::new(Line {
            clients: Vec::new(),
            free_cores: cores.max(2) - 1,
        })))
    }

    /// Runs a guest of `client` to its end. Dropping the future stops it.
    pub async fn drive<T: Send + 'static>(
        &self,
        client: &str,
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
            if let Step::Done(value) = self.lend(client, pace.clone(), &lent)?.await? {
                return Ok(value);
            }
            guest = lent
                .0
                .lock()
                .take()
                .ok_or_else(|| wasmtime::format_err!("the guest is gone"))?;
        }
    }

    /// Gives the guest turns until it is done, or until it waits for something.
    fn lend<T: Send + 'static>(
        &self,
        client: &str,
        pace: Arc<Pace>,
        lent: &Lent<T>,
    ) -> io::Result<oneshot::Receiver<Step<T>>> {
        let (sender, ended) = oneshot::channel();
        let mut sender = Some(sender);
        let guest = lent.0.clone();
        let runtime = Handle::current();
        let turn = move || {
            let Some(caller) = sender.take().filter(|caller| !caller.is_closed()) else {
                return false;
            };
            let _runtime = runtime.enter();
            // No waker is needed, since a guest that waits is polled again by its own task.
            let context = &mut Context::from_waker(Waker::noop());
            match guest
                .lock()
                .as_mut()
                .map(|guest| pace.poll(guest, 1, context))
            {
                Some(Step::Computing) => sender = Some(caller),
                Some(step) => _ = caller.send(step),
                None => {}
            }
            sender.is_some()
        };
        let mut line = self.0.lock();
        if line.free_cores > 0 {
            let shared = self.0.clone();
            thread::Builder::new()
                .name("toolcell-turns".into())
                .spawn(move || give_turns(&shared))?;
            line.free_cores -= 1;
        }
        line.join(client, Box::new(turn));
        Ok(ended)
    }
}

/// Gives turns until no guest wants one. The thread never sleeps between them, so it stays on its
/// core and the system wakes short calls on another.
fn give_turns(shared: &Mutex<Line>) {
    let mut line = shared.lock();
    while let Some((client, mut turn)) = line.begin_turn() {
        drop(line);
        let unfinished = catch_unwind(AssertUnwindSafe(&mut turn))
            .unwrap_or(false)
            .then_some(turn);
        line = shared.lock();
        line.end_turn(&client, unfinished);
    }
    line.free_cores += 1;
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A line in which client `a` has eight guests and `b` has one.
    fn crowded() -> Line {
        let mut line = Line {
            clients: Vec::new(),
            free_cores: 0,
        };
        for name in ["a"; 8].into_iter().chain(["b"]) {
            line.join(name, Box::new(|| true));
        }
        line
    }

    #[test]
    fn clients_alternate_however_many_calls_each_has() {
        let mut line = crowded();
        let mut order = String::new();
        for _ in 0..6 {
            let (client, turn) = line.begin_turn().unwrap();
            order += &client;
            line.end_turn(&client, Some(turn));
        }
        assert_eq!(order, "ababab");
    }

    #[test]
    fn a_client_with_one_call_keeps_a_core_while_another_has_one() {
        let mut line = crowded();
        assert_eq!(&*line.begin_turn().unwrap().0, "a");
        for _ in 0..3 {
            let (client, turn) = line.begin_turn().unwrap();
            assert_eq!(&*client, "b");
            line.end_turn(&client, Some(turn));
        }
    }
}
