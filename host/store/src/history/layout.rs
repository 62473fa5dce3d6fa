//! The tables of a project's history.
//!
//! Triggers keep the total size, and queue a deleted entry's files in `dropped`. So deleting an entry is one step,
//! and a process that is killed while it removes the files leaves the rest to the next.

use crate::database::Layout;

pub const LAYOUT: Layout = Layout {
    contents: "history",
    schema: "
        CREATE TABLE entries (
            number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, run TEXT NOT NULL, time INTEGER NOT NULL,
            bytes INTEGER NOT NULL, files INTEGER NOT NULL, only_state INTEGER NOT NULL,
            entry TEXT NOT NULL, details TEXT NOT NULL
        );
        CREATE INDEX entries_by_run ON entries (run);
        CREATE TABLE states (
            call TEXT NOT NULL, plugin TEXT NOT NULL, source TEXT NOT NULL, client TEXT NOT NULL,
            after TEXT, before BLOB
        );
        CREATE INDEX states_by_call ON states (call);
        CREATE TABLE undoings (call TEXT NOT NULL, undo TEXT NOT NULL, PRIMARY KEY (call, undo));
        CREATE INDEX undoings_by_undo ON undoings (undo);
        CREATE TABLE dropped (id TEXT NOT NULL, files INTEGER NOT NULL);
        CREATE TABLE usage (bytes INTEGER NOT NULL, keep INTEGER NOT NULL);
        INSERT INTO usage VALUES (0, 0);
        CREATE TRIGGER added AFTER INSERT ON entries BEGIN
            UPDATE usage SET bytes = bytes + new.bytes;
        END;
        CREATE TRIGGER deleted AFTER DELETE ON entries BEGIN
            UPDATE usage SET bytes = bytes - old.bytes;
            DELETE FROM states WHERE call = old.id;
            DELETE FROM undoings WHERE undo = old.id;
            INSERT INTO dropped SELECT old.id, old.files WHERE old.files > 0;
        END;",
    // A write does not wait for the disk. It outlasts a kill, and a power cut can lose only the newest entries.
    settings: "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;",
    inherited: &[],
};
