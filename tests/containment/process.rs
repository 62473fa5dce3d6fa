//! What a server holds, as `/proc` tells it.

use std::fs;
use std::path::PathBuf;

use crate::support::{McpClient, Project};

pub struct Process(String);

impl Process {
    pub fn serve(project: &Project) -> (McpClient, Self) {
        (super::watched::serve(project), Self::of(project))
    }

    pub fn of(project: &Project) -> Self {
        Self(format!("/proc/{}", project.read("../pid").trim()))
    }

    /// A number from `status`. Sizes are in KiB.
    pub fn status(&self, key: &str) -> usize {
        let status = fs::read_to_string(format!("{}/status", self.0)).unwrap();
        let value = status
            .lines()
            .find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))
            .unwrap();
        value.trim().trim_end_matches(" kB").parse().unwrap()
    }

    /// Where each descriptor leads.
    pub fn descriptors(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(format!("{}/fd", self.0)).unwrap();
        entries
            .filter_map(|entry| fs::read_link(entry.ok()?.path()).ok())
            .collect()
    }

    /// Processor time in user mode, in hundredths of a second.
    pub fn ticks(&self) -> u64 {
        let stat = fs::read_to_string(format!("{}/stat", self.0)).unwrap();
        stat.rsplit_once(") ")
            .unwrap()
            .1
            .split(' ')
            .nth(11)
            .unwrap()
            .parse()
            .unwrap()
    }
}
