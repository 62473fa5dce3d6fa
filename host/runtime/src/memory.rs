//! Enforces a call's `memory` limit. All of its memories and tables draw on one budget.

use wasmtime::ResourceLimiter;

use crate::capacity::{MAX_CORE_INSTANCES, MAX_MEMORIES, MAX_TABLES};

const TABLE_ELEMENT_BYTES: u64 = 8;

/// The bytes that a call may still allocate, and whether it has been refused any.
pub struct MemoryBudget {
    limit: u64,
    left: u64,
    refused: bool,
}

impl MemoryBudget {
    pub fn new(bytes: u64) -> Self {
        Self {
            limit: bytes,
            left: bytes,
            refused: false,
        }
    }

    /// Charges for what an instance has allocated under its `earlier` budget.
    pub fn carry_over(&mut self, earlier: &Self) {
        let used = earlier.used();
        // The sum stays right even if this limit is below what is used.
        self.limit = self.limit.max(used);
        self.left = self.limit - used;
    }

    pub fn used(&self) -> u64 {
        self.limit - self.left
    }

    pub fn left(&self) -> u64 {
        self.left
    }

    pub fn was_refused(&self) -> bool {
        self.refused
    }

    /// Charges for growing from `current` to `desired` elements of `unit` bytes, and says whether
    /// that is allowed.
    fn grow(&mut self, current: usize, desired: usize, maximum: Option<usize>, unit: u64) -> bool {
        let left = self
            .left
            .checked_sub((desired.saturating_sub(current) as u64).saturating_mul(unit));
        let Some(left) = left.filter(|_| maximum.is_none_or(|maximum| desired <= maximum)) else {
            self.refused = true;
            return false;
        };
        self.left = left;
        true
    }
}

impl ResourceLimiter for MemoryBudget {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        Ok(self.grow(current, desired, maximum, 1))
    }

    /// Notes that the system had no memory to give. Nothing is refunded, since wasmtime may call
    /// this without having called `memory_growing` first.
    fn memory_grow_failed(&mut self, _: wasmtime::Error) -> wasmtime::Result<()> {
        self.refused = true;
        Ok(())
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        Ok(self.grow(current, desired, maximum, TABLE_ELEMENT_BYTES))
    }

    fn instances(&self) -> usize {
        MAX_CORE_INSTANCES as usize
    }

    fn tables(&self) -> usize {
        MAX_TABLES as usize
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES as usize
    }
}
