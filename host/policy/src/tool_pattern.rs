//! Patterns of tools' names, and a plugin's grant to call the tools that match them.

use std::fmt;
use std::str::FromStr;

use toolcell_core::{Error, Tool};

use crate::names::require;

/// A tool's whole name, or the start of one and then `*`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolPattern(String);

impl FromStr for ToolPattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let start = text.strip_suffix('*').unwrap_or(text);
        let is_legal = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
        let problem = "is not a tool's whole name, nor the start of one and then `*`; `toolcell tool:list --all` has the names";
        let holds = !text.is_empty() && start.len() <= 64 && start.chars().all(is_legal);
        require(holds, text, problem).map(Self)
    }
}

impl fmt::Display for ToolPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl ToolPattern {
    pub fn any() -> Self {
        Self("*".into())
    }

    pub fn matches(&self, name: &str) -> bool {
        match self.0.strip_suffix('*') {
            Some(start) => name.starts_with(start),
            None => self.0 == name,
        }
    }

    /// Whether this matches every name that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        // No name holds a star, so only a pattern with a start that is no longer can match one that does.
        self.matches(&other.0)
    }

    pub fn is_covered_by(&self, patterns: &[Self]) -> bool {
        patterns.iter().any(|wider| wider.covers(self))
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.covers(other) || other.covers(self)
    }
}

/// The tools that one plugin may call.
#[derive(Clone, Debug, Default)]
pub struct CallGrant {
    /// Whether the plugin is one that calls tools. Each of its calls is then a transaction.
    pub is_caller: bool,
    /// Its `calls`, as they are written.
    pub patterns: Vec<ToolPattern>,
    /// Each pattern that is in force, with a plugin that it holds for. None stands for an embedder's own tools.
    pub approved: Vec<(ToolPattern, Option<String>)>,
}

impl CallGrant {
    pub fn allows(&self, tool: &Tool) -> bool {
        (self.approved.iter())
            .any(|(pattern, plugin)| *plugin == tool.plugin && pattern.matches(&tool.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_just_those_that_match_no_more() {
        for (wider, narrower, covers) in [
            ("*", "*", true),
            ("*", "read_file", true),
            ("read_*", "read_f*", true),
            ("read_*", "read_", true),
            ("read_f*", "read_*", false),
            ("read_", "read_*", false),
            ("read_file", "read_files", false),
            ("read_*", "*", false),
        ] {
            let [one, other] = [wider, narrower].map(|it| it.parse::<ToolPattern>().unwrap());
            assert_eq!(one.covers(&other), covers, "{wider} over {narrower}");
        }
    }

    #[test]
    fn a_star_stands_only_at_the_end() {
        for text in ["", "*_file", "**", "read*file", "Read", "read-file", "a b"] {
            assert!(text.parse::<ToolPattern>().is_err(), "{text}");
        }
    }
}
