//! A conversation's [`Flow`], as a value: a copy has one of its own, so that what either goes on to read stays with it.

use std::sync::Arc;

use toolcell_core::{Fact, Flow};

#[derive(Debug, Default)]
pub struct OwnFlow(pub Arc<Flow>);

impl OwnFlow {
    pub fn add(&self, facts: Vec<Fact>) {
        facts.into_iter().for_each(|fact| _ = self.0.note(fact));
    }
}

impl Clone for OwnFlow {
    fn clone(&self) -> Self {
        let copy = Self::default();
        copy.add(self.0.facts_after(0));
        copy
    }
}

impl PartialEq for OwnFlow {
    fn eq(&self, other: &Self) -> bool {
        self.0.facts_after(0) == other.0.facts_after(0)
    }
}
