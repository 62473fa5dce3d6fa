//! Shows on a terminal which plugins are being compiled.

use std::io::{self, IsTerminal};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use indicatif::ProgressBar;
use toolcell::LoadEvent;
use toolcell_core::text;

#[derive(Clone, Default)]
pub struct Spinner(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    compiling: Vec<String>,
    bar: Option<ProgressBar>,
}

impl Spinner {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn show(&self, event: LoadEvent) {
        let mut state = self.state();
        match event {
            LoadEvent::Compiling { plugin } => state.compiling.push(plugin),
            LoadEvent::Compiled { plugin } => state.compiling.retain(|other| *other != plugin),
            _ => return,
        }
        state.draw();
    }

    /// Runs `work` and then clears the line, also of a compilation that failed or was cancelled.
    pub async fn during<T>(&self, work: impl Future<Output = T>) -> T {
        let result = work.await;
        let mut state = self.state();
        state.compiling.clear();
        state.draw();
        result
    }
}

impl State {
    fn draw(&mut self) {
        if self.compiling.is_empty() {
            if let Some(bar) = self.bar.take() {
                bar.finish_and_clear();
            }
        } else if io::stderr().is_terminal() {
            let bar = self.bar.get_or_insert_with(ProgressBar::new_spinner);
            bar.set_message(format!("Compiling {}", text::one_line(&self.compiling.join(", "))));
            bar.enable_steady_tick(Duration::from_millis(100));
        }
    }
}
