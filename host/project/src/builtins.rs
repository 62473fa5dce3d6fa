//! The plugins that are part of the program. One that a project does not use is never read.

pub struct Builtin {
    pub name: &'static str,
    /// What it is for, in one line.
    pub purpose: &'static str,
    /// The flags with which it is usually added.
    pub usual_grants: &'static str,
    pub(crate) bytes: &'static [u8],
}

pub static BUILTINS: [Builtin; 8] = [
    Builtin {
        name: "files",
        purpose: "Read, search and change files",
        usual_grants: "--allow-read .",
        bytes: include_bytes!("../builtin/files.wasm"),
    },
    Builtin {
        name: "fetch",
        purpose: "Read web pages, as Markdown",
        usual_grants: "--allow-http 'GET https://*'",
        bytes: include_bytes!("../builtin/fetch.wasm"),
    },
    Builtin {
        name: "git",
        purpose: "Read status, diffs, log and blame. Below a repository's top, grant .. and ../.git/objects",
        usual_grants: "--allow-read . --allow-read .git/objects",
        bytes: include_bytes!("../builtin/git.wasm"),
    },
    Builtin {
        name: "sqlite",
        purpose: "Query SQLite databases, without changing them",
        usual_grants: "--allow-read .",
        bytes: include_bytes!("../builtin/sqlite.wasm"),
    },
    Builtin {
        name: "documents",
        purpose: "Read PDF, Word and spreadsheet files, and large images",
        usual_grants: "--allow-read .",
        bytes: include_bytes!("../builtin/documents.wasm"),
    },
    Builtin {
        name: "time",
        purpose: "Tell the time, and convert it between zones",
        usual_grants: "",
        bytes: include_bytes!("../builtin/time.wasm"),
    },
    Builtin {
        name: "memory",
        purpose: "Keep notes from one conversation to the next",
        usual_grants: "--allow-state",
        bytes: include_bytes!("../builtin/memory.wasm"),
    },
    Builtin {
        name: "script",
        purpose: "Run JavaScript over the other tools, as one transaction",
        usual_grants: "--allow-call '*'",
        bytes: include_bytes!("../builtin/script.wasm"),
    },
];
