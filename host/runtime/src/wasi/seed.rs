//! The seed of a guest's hash tables. It is all that many guests ask of WASI's context, which is slow to build.

use std::hash::{BuildHasher, RandomState};

use wasmtime::component::{HasSelf, Linker};
use wasmtime_wasi::p2::bindings::random::insecure_seed;

use crate::frozen;
use crate::sandbox::Sandbox;

pub fn link(linker: &mut Linker<Sandbox>) -> wasmtime::Result<()> {
    insecure_seed::add_to_linker::<_, HasSelf<_>>(linker, |sandbox| sandbox)
}

impl insecure_seed::Host for Sandbox {
    fn insecure_seed(&mut self) -> wasmtime::Result<(u64, u64)> {
        if self.is_frozen {
            return Ok(frozen::SEED);
        }
        let keys = RandomState::new();
        Ok((keys.hash_one(0), keys.hash_one(1)))
    }
}
