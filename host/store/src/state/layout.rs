//! The tables of a project's state.

use crate::database::Layout;

pub const LAYOUT: Layout = Layout {
    contents: "state",
    schema: "
        CREATE TABLE IF NOT EXISTS state (
            project TEXT, plugin TEXT, source TEXT, client TEXT, value BLOB NOT NULL,
            PRIMARY KEY (project, plugin, source, client)
        );
        CREATE TABLE IF NOT EXISTS results (name TEXT PRIMARY KEY, result BLOB NOT NULL, expires INTEGER NOT NULL);
        CREATE INDEX IF NOT EXISTS results_by_age ON results (expires);
        CREATE TABLE IF NOT EXISTS commits (id TEXT PRIMARY KEY);
        CREATE TABLE IF NOT EXISTS ids (id TEXT PRIMARY KEY, root TEXT NOT NULL);",
    // A commit is on the disk when it returns, which macOS does only with `fullfsync`. What is deleted is overwritten.
    settings: "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;",
    inherited: &[
        ("state WHERE project = ?", "state VALUES (?, ?, ?, ?, ?)"),
        ("ids WHERE id = ?", "ids VALUES (?, ?)"),
    ],
};
