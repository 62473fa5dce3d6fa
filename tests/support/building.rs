//! Projects in which `plugin:build` has its toolchains.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::{Project, test_tool};

impl Project {
    /// With the SDKs' toolchains installed, as `tests/setup` has left them. Each build differs, so the cache is private.
    pub fn with_toolchains(self) -> Self {
        self.link("../toolcell-home/data/toolchains", &test_tool("toolchains"));
        let path = std::env::var("PATH").unwrap();
        let path = format!("{}:{path}", self.beside("outside"));
        self.with_private_cache().with_env("PATH", &path)
    }

    /// Writes a shell script that can be run.
    pub fn script(&self, path: &str, body: &str) {
        self.write(path, format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(self.path(path), Permissions::from_mode(0o755)).unwrap();
    }

    /// Makes `tools.wasm` the project's one plugin, with `table` as the rest of its table.
    pub fn grant_tools(&self, table: &str) {
        let head = "version = 1\n[plugins.tools]\nsource = 'tools.wasm'\npin = false";
        self.write("toolcell.toml", format!("{head}\n{table}\n"));
    }
}
