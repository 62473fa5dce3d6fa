//! Shows on a terminal which plugins are being downloaded or compiled.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::Duration;

use indicatif::{HumanBytes, ProgressBar};
use parking_lot::Mutex;
use toolcell::LoadEvent;
use toolcell_core::text;

#[derive(Clone, Default)]
pub struct Spinner(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    compiling: Vec<String>,
    /// What to say of each transfer, by its source.
    transfers: BTreeMap<String, String>,
    bar: Option<ProgressBar>,
}

impl Spinner {
    pub fn show(&self, event: LoadEvent) {
        let mut state = self.0.lock();
        match event {
            LoadEvent::Compiling { plugin } => state.compiling.push(plugin),
            LoadEvent::Compiled { plugin } => state.compiling.retain(|other| *other != plugin),
            LoadEvent::Downloading {
                source,
                received,
                total,
            } => {
                let total = total
                    .map(|total| format!(" of {}", HumanBytes(total)))
                    .unwrap_or_default();
                let message = format!("Downloading {source}: {}{total}", HumanBytes(received));
                state.transfers.insert(source, message);
            }
            LoadEvent::Downloaded { source } => drop(state.transfers.remove(&source)),
            _ => return,
        }
        state.draw();
    }

    /// Shows `message` while `work` runs.
    pub async fn saying<T>(&self, message: &str, work: impl Future<Output = T>) -> T {
        self.0
            .lock()
            .transfers
            .insert(String::new(), message.to_owned());
        self.0.lock().draw();
        self.during(work).await
    }

    /// Runs `work` and then clears the line, also of a compilation that failed or was cancelled.
    pub async fn during<T>(&self, work: impl Future<Output = T>) -> T {
        let result = work.await;
        let mut state = self.0.lock();
        state.compiling.clear();
        state.transfers.clear();
        state.draw();
        result
    }
}

impl State {
    fn draw(&mut self) {
        if self.compiling.is_empty() && self.transfers.is_empty() {
            if let Some(bar) = self.bar.take() {
                bar.finish_and_clear();
            }
        } else if io::stderr().is_terminal() {
            let transfer = self.transfers.values().next().cloned();
            let message =
                transfer.unwrap_or_else(|| format!("Compiling {}", self.compiling.join(", ")));
            let message = text::one_line(&message).into_owned();
            if let Some(bar) = &self.bar {
                bar.set_message(message);
            } else {
                let bar = self.bar.insert(ProgressBar::new_spinner());
                bar.set_message(message);
                bar.enable_steady_tick(Duration::from_millis(100));
            }
        }
    }
}
