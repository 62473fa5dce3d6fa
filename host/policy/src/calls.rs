//! Decides which other tools a call may call.
//!
//! A pattern is approved for each plugin whose tools it matches, so a plugin that is added later is not swept into it.

use toolcell_core::{Capability, Cause, Denial, Tool};

use crate::{Approvable, Authority, Grant, ToolPattern};

impl Grant {
    /// Why a tool that needs to call what `wanted` matches cannot run, if it is granted none of that.
    pub(crate) fn missing_calls(&self, wanted: &ToolPattern) -> Option<Denial> {
        let waits = |it: &Approvable| it.calls().is_some_and(|(it, _)| it.overlaps(wanted));
        let cause = self.waiting_or_missing(waits);
        let is_met = match cause {
            Cause::Untrusted => (self.calls.approved.iter()).any(|(it, _)| it.overlaps(wanted)),
            _ => self.calls.patterns.iter().any(|it| it.overlaps(wanted)),
        };
        (!is_met).then(|| self.denial(Capability::Calls, &wanted.to_string(), cause))
    }
}

impl Authority {
    pub fn may_call(&self, tool: &Tool) -> bool {
        self.declares_call(tool) && self.grant().calls.allows(tool)
    }

    fn declares_call(&self, tool: &Tool) -> bool {
        self.calls.iter().any(|it| it.matches(&tool.name))
    }

    /// The record of a refused call of `tool`.
    pub fn call_denial(&self, tool: &Tool) -> Denial {
        let waits = |it: &Approvable| {
            it.calls().is_some_and(|(pattern, plugin)| {
                tool.plugin.as_ref() == Some(plugin) && pattern.matches(&tool.name)
            })
        };
        let cause = match self.declares_call(tool) {
            true => self.grant().waiting_or_missing(waits),
            false => Cause::NotDeclared,
        };
        self.grant().denial(Capability::Calls, &tool.name, cause)
    }

    /// What is left of the grant, as `PATTERN of PLUGIN`.
    pub fn callable(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (granted, plugin) in &self.grant().calls.approved {
            for declared in self.calls.iter().filter(|it| it.overlaps(granted)) {
                let both = if declared.covers(granted) {
                    granted
                } else {
                    declared
                };
                let owner = plugin.as_deref().unwrap_or("this program");
                lines.push(format!("{both} of {owner}"));
            }
        }
        lines
    }
}
