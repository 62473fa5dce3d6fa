//! Counts calls against their callers' rates: on the state server if there is one, so that a rate holds across
//! replicas, and otherwise here.
//!
//! All that is kept of a caller is the time at which their whole allowance is back. Each call moves that later, and
//! it is forgotten once it has passed, so callers who have gone cost nothing.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use toolcell_broker::state::StatePlace;
use toolcell_store::Digest;

/// How long each replica counts by itself after the state server has failed, so that calls do not all wait for it.
const PAUSE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Rates {
    names: RandomState,
    rested_at: Mutex<HashMap<u64, Instant>>,
    server_failed_at: Mutex<Option<Instant>>,
}

impl Rates {
    /// Counts one call of `caller`, and gives false if their `rate` has no room for it.
    pub async fn spend(
        &self,
        shared: Option<&StatePlace>,
        caller: &str,
        rate: (u32, Duration),
    ) -> bool {
        let is_paused = || {
            self.server_failed_at
                .lock()
                .is_some_and(|at| at.elapsed() < PAUSE)
        };
        if let Some(place) = shared.filter(|_| !is_paused())
            && let Some(server) = place.server.clone()
        {
            let name = Digest::of(format!("{:?}", (&place.key.project, caller, rate))).hex();
            match tokio::task::spawn_blocking(move || server.spend(&name, rate.0, rate.1)).await {
                Ok(Ok(has_room)) => return has_room,
                _ => *self.server_failed_at.lock() = Some(Instant::now()),
            }
        }
        self.spend_here(caller, rate)
    }

    fn spend_here(&self, caller: &str, (count, period): (u32, Duration)) -> bool {
        let (mut rested_at, now) = (self.rested_at.lock(), Instant::now());
        if rested_at.len() == rested_at.capacity() {
            rested_at.retain(|_, at| *at > now);
            // The table is swept again only after as many callers as it has kept.
            let kept = rested_at.len();
            rested_at.reserve(kept);
        }
        let name = self.names.hash_one((caller, count, period));
        let at = rested_at.entry(name).or_insert(now);
        let later = now.max(*at) + period / count;
        let has_room = later - now <= period;
        if has_room {
            *at = later;
        }
        has_room
    }
}
