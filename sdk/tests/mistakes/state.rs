use toolcell_sdk::prelude::*;

struct Counter {
    count: u64,
}

#[agent_tools]
impl Counter {
    /// Give the count.
    fn count(&self) -> u64 {
        self.count
    }
}

fn main() {}
