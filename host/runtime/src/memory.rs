use wasmtime::ResourceLimiter;

use crate::capacity::{MAX_CORE_INSTANCES, MAX_MEMORIES, MAX_TABLES};

const TABLE_ELEMENT_BYTES: u64 = 8;

/// One budget for all of a call's memories and tables.
pub struct MemoryBudget {
    left: u64,
    refused: bool,
}

impl MemoryBudget {
    pub fn new(bytes: u64) -> Self {
        Self { left: bytes, refused: false }
    }

    pub fn was_refused(&self) -> bool {
        self.refused
    }

    fn grow(&mut self, current: usize, desired: usize, maximum: Option<usize>, unit: u64) -> bool {
        let left = self.left.checked_sub((desired.saturating_sub(current) as u64).saturating_mul(unit));
        match left.filter(|_| maximum.is_none_or(|maximum| desired <= maximum)) {
            Some(left) => self.left = left,
            None => self.refused = true,
        }
        left == Some(self.left)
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

    /// The system had no memory to give. The charge stands, since wasmtime does not always make one first.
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
