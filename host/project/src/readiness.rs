//! Decides whether a new server has all its tools yet.
//!
//! A rollout ends an old server as soon as a new one is ready, so a new one is ready only once each of its plugins has
//! loaded and is compiled. What goes wrong after that is a warning: one bad edit must not take every replica out.

use toolcell_core::{Error, ProblemKind};

use crate::job::{Job, Standing};
use crate::snapshot::Snapshot;

pub struct Readiness {
    /// The plugins that the project started with, and that have yet to load.
    never_loaded: Vec<String>,
    compiling: Job<()>,
    is_compiled: bool,
}

impl Readiness {
    pub fn new(first: &Snapshot) -> Self {
        Self {
            never_loaded: first.withheld.clone(),
            compiling: Job::default(),
            is_compiled: false,
        }
    }

    pub fn take_in(&mut self, snapshot: &Snapshot) {
        if snapshot.check_loaded().is_ok() {
            self.never_loaded
                .retain(|name| snapshot.withheld.contains(name) || snapshot.loading.contains(name));
        }
    }

    /// Never waits. Code that the cache lacks is compiled in the background.
    pub fn check(&mut self, snapshot: &Snapshot) -> Result<(), Error> {
        if !self.never_loaded.is_empty() {
            let names = self.never_loaded.join("`, `");
            return Err(Error::of_kind(
                ProblemKind::Plugin,
                format!("plugin `{names}` has not loaded yet"),
            ));
        }
        self.is_compiled |= self.compiling.collect().is_some();
        if self.is_compiled {
            return Ok(());
        }
        let plugins = snapshot.plugins.clone();
        let compile = async move {
            for loaded in plugins {
                let compiled = loaded.plugin.compile().await;
                compiled
                    .map_err(|error| error.context(format!("plugin `{}`", loaded.config.name)))?;
            }
            Ok(())
        };
        match self.compiling.advance(compile, || ()) {
            Standing::Done(()) => {
                self.is_compiled = true;
                Ok(())
            }
            Standing::Underway => Err(Error::of_kind(
                ProblemKind::Plugin,
                "the plugins are being compiled",
            )),
            Standing::Failed(error) => Err(error),
        }
    }
}
