//! Keeps the instances of built MCP servers, which expect their variables to last from call to call.
//!
//! An instance lasts only while its memory agrees with the world. So a call takes it out of its place, and it goes back
//! only once that call's work is known to stand. Whatever else happens, it is dropped.

use std::any::Any;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};
use toolcell_broker::{Broker, Memory};
use toolcell_core::{Owner, ToolError};
use toolcell_store::Digest;

use crate::capacity::MAX_KEPT;
use crate::sandbox::Running;

/// How many callers are remembered, so that each can be told that their server has restarted.
const MAX_PLACES: usize = 1024;

/// Whose instance it is: the plugin's name, and its caller.
type Key = (String, Owner);

/// The code, and the revision of the grant, with which an instance started.
type Version = (Digest, u64);

#[derive(Default)]
struct Place {
    kept: Option<(Running, Version, OwnedSemaphorePermit)>,
    has_started: bool,
}

type SharedPlace = Arc<tokio::sync::Mutex<Place>>;

pub struct Servers {
    /// The one that was used longest ago is first.
    places: Mutex<Vec<(Key, SharedPlace)>>,
    /// One permit for each instance that the engine's pool has room for.
    room: Arc<Semaphore>,
}

/// One call's sole use of a server, which lasts until the call has ended.
pub struct Visit {
    /// None until the server has started.
    pub running: Option<Running>,
    version: Version,
    room: OwnedSemaphorePermit,
    place: OwnedMutexGuard<Place>,
}

impl Memory for Visit {
    fn keep(self: Box<Self>) {
        let Self {
            running,
            version,
            room,
            mut place,
        } = *self;
        place.kept = running.map(|running| (running, version, room));
    }
}

impl Servers {
    pub fn new() -> Self {
        Self {
            places: Mutex::default(),
            room: Arc::new(Semaphore::new(MAX_KEPT)),
        }
    }

    /// Waits until the server with this `digest` is free for the call of `broker`.
    pub async fn visit(&self, digest: Digest, broker: &Broker) -> Result<Visit, ToolError> {
        // A transaction keeps the server to itself from its first call on.
        if let Some(visit) = broker.recall_memory().await?
            && let Ok(visit) = (visit as Box<dyn Any>).downcast()
        {
            return Ok(*visit);
        }
        let patience = broker.authority().limits.timeout;
        let plugin = broker.authority().grant().plugin.clone();
        let place = self
            .place_of((plugin, Owner::of(broker.caller())))
            .lock_owned();
        let mut place = tokio::time::timeout(patience, place).await.map_err(|_| {
            let problem = "this server takes one call at a time, and others kept this one waiting";
            ToolError::overloaded(format!("{problem} for {patience:?}"))
        })?;
        let version = (digest, broker.authority().grant().revision);
        let kept = place.kept.take().filter(|(_, then, _)| *then == version);
        let (running, room) = match kept {
            Some((running, _, room)) => (Some(running), room),
            None => (None, self.make_room()?),
        };
        if running.is_none() && std::mem::replace(&mut place.has_started, true) {
            broker.note_restart();
        }
        Ok(Visit {
            running,
            version,
            room,
            place,
        })
    }

    fn place_of(&self, key: Key) -> SharedPlace {
        let mut places = self.places.lock();
        places.retain(|((_, owner), _)| !owner.is_gone());
        let known = (places.iter()).position(|(other, _)| *other == key);
        let place = known.map(|at| places.remove(at).1).unwrap_or_default();
        let is_unused = |(_, place): &(Key, SharedPlace)| Arc::strong_count(place) == 1;
        if places.len() >= MAX_PLACES
            && let Some(oldest) = places.iter().position(is_unused)
        {
            places.remove(oldest);
        }
        places.push((key, SharedPlace::clone(&place)));
        place
    }

    /// Ends the idle instance that was used longest ago, if that is the only way to start another.
    fn make_room(&self) -> Result<OwnedSemaphorePermit, ToolError> {
        let evict = || {
            let places = self.places.lock();
            let mut idle = places.iter().filter_map(|(_, place)| place.try_lock().ok());
            idle.find_map(|mut place| place.kept.take())
        };
        let free = self.room.clone().try_acquire_owned().ok();
        free.or_else(|| evict().map(|(.., room)| room))
            .ok_or_else(|| {
                ToolError::overloaded(format!(
                    "the limit of {MAX_KEPT} built servers are all in calls"
                ))
            })
    }
}
