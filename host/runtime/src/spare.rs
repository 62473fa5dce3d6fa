//! Takes the making and the clearing away of an instance out of the time that a client waits.
//!
//! Both take longer than most tools do. So a call leaves its instance for the client's next pause, in which it is dropped
//! and a spare of the same plugin is made. A spare has run no code and has no authority, and it serves one call only.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::FutureExt;
use parking_lot::Mutex;
use toolcell_broker::Broker;
use toolcell_core::Pause;
use wasmtime::Store;
use wasmtime::component::InstancePre;

use crate::capacity::RESIDENT_BYTES;
use crate::sandbox::{Running, Sandbox};

/// What one plugin's instances are made from.
pub struct Blueprint {
    pub pre: InstancePre<Sandbox>,
    /// Whether an instance may exist outside a call.
    may_idle: bool,
    /// Is set once a spare could not be made, since the next try would only waste another pause.
    has_failed: AtomicBool,
}

impl Blueprint {
    pub fn new(pre: InstancePre<Sandbox>, may_idle: bool) -> Arc<Self> {
        Arc::new(Self {
            pre,
            may_idle,
            has_failed: AtomicBool::new(false),
        })
    }

    /// Fails for a plugin that runs code as it starts. That code belongs in a call, under the call's rights and limits.
    fn instantiate(&self, nobody: &Arc<Broker>) -> Option<Running> {
        let mut store = Sandbox::new_store(self.pre.engine(), nobody);
        store.set_epoch_deadline(0);
        store.epoch_deadline_trap();
        let instance = (self.pre.instantiate_async(&mut store).now_or_never()?).ok()?;
        Some(Running { store, instance })
    }
}

struct Made {
    blueprint: Arc<Blueprint>,
    /// The `memory` limit within which it was made.
    memory: u64,
    running: Running,
}

/// The one spare that an engine keeps, which is of the plugin that ran before the last pause.
#[derive(Clone, Default)]
pub struct Spare(Arc<Mutex<Option<Made>>>);

impl Spare {
    /// The spare, if it is just what the call of `broker` would make for itself.
    pub fn take(&self, blueprint: &Arc<Blueprint>, broker: &Arc<Broker>) -> Option<Running> {
        let suits = |made: &mut Made| {
            Arc::ptr_eq(&made.blueprint, blueprint)
                && made.memory == broker.authority().limits.memory
        };
        Some(self.0.lock().take_if(suits)?.running)
    }

    /// Ends a call's store. Its handles are closed at once either way, and only its memory may wait for the pause.
    pub fn retire(self, blueprint: Arc<Blueprint>, mut store: Store<Sandbox>, pause: &Pause) {
        // A large memory goes back to the system now, or it would add to what the reply takes.
        let may_wait = blueprint.may_idle && store.data().memory.used() <= RESIDENT_BYTES;
        if !(may_wait && pause.is_near()) {
            return;
        }
        let nobody = store.data_mut().hand_to_nobody();
        pause.leave(move || {
            drop(store);
            self.renew(blueprint, &nobody);
        });
    }

    fn renew(&self, blueprint: Arc<Blueprint>, nobody: &Arc<Broker>) {
        if blueprint.has_failed.load(Ordering::Relaxed) {
            return;
        }
        let Some(running) = blueprint.instantiate(nobody) else {
            return blueprint.has_failed.store(true, Ordering::Relaxed);
        };
        *self.0.lock() = Some(Made {
            blueprint,
            memory: nobody.authority().limits.memory,
            running,
        });
    }
}
