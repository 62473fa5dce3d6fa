//! The same random file operations on stock wasmtime-wasi and through toolcell.
//!
//! Every answer and the final tree must be the same, except as docs/files.md says. Each difference that it lists
//! must turn up, too. `TOOLCELL_TEST_SEQUENCES` asks for more sequences than the usual number.
#![cfg(target_os = "linux")]

mod intended;
mod steps;
mod stock;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use self::intended::Difference;
use self::stock::Stock;
use crate::support::{McpClient, Project};

const SEQUENCES: usize = 100;

/// A step's name and its payload.
fn parts(step: &Value) -> (&str, &Value) {
    match step.as_object().and_then(|step| step.iter().next()) {
        Some((name, payload)) => (name, payload),
        None => (step.as_str().unwrap(), &Value::Null),
    }
}

#[derive(Debug, PartialEq)]
enum Entry {
    Directory,
    File(String),
    Link(PathBuf),
}

/// What a sequence of steps gave.
struct Run {
    answers: Vec<String>,
    /// Each entry, with its modification time if a step set that.
    tree: BTreeMap<PathBuf, (Entry, Option<i64>)>,
}

impl Run {
    fn of(root: &Path, mut answers: Vec<String>) -> Self {
        // A directory's size and a file's hash differ between any two trees.
        for answer in &mut answers {
            if let Some((kind @ ("Directory" | "MetadataHashValue"), _)) = answer.split_once(' ') {
                answer.truncate(kind.len());
            }
        }
        let (mut tree, mut pending) = (BTreeMap::new(), vec![root.to_owned()]);
        while let Some(directory) = pending.pop() {
            let paths = directory
                .read_dir()
                .unwrap()
                .map(|entry| entry.unwrap().path());
            for path in paths.filter(|path| !steps::is_toolcells(path)) {
                let found = path.symlink_metadata().unwrap();
                let entry = if found.is_symlink() {
                    Entry::Link(path.read_link().unwrap())
                } else if found.is_dir() {
                    pending.push(path.clone());
                    Entry::Directory
                } else {
                    Entry::File(fs::read_to_string(&path).unwrap())
                };
                let time = Some(found.mtime()).filter(|time| *time < steps::LATEST_SET_TIME as i64);
                tree.insert(path.strip_prefix(root).unwrap().to_owned(), (entry, time));
            }
        }
        Self { answers, tree }
    }
}

/// A project that toolcell serves, and its twin beside it for wasmtime-wasi.
struct Twins {
    client: McpClient,
    project: Project,
    stock: Stock,
    is_held: bool,
}

impl Twins {
    fn new(writes: &str) -> Self {
        let project = Project::with("probe", &format!("write = ['.']\nwrites = '{writes}'"));
        let mut client = project.serve(&[]);
        client.tools();
        for path in project.files_under(".") {
            project.write(&path.replace(&project.root, "../outside"), "");
        }
        Self {
            client,
            project,
            stock: Stock::new(),
            is_held: writes == "atomic",
        }
    }

    fn ours(&mut self, steps: &[Value]) -> Run {
        let root = Path::new(&self.project.root);
        steps::reset(root, root);
        let id = self.client.start_call("try_fs", json!({"steps": steps}));
        let result = self.client.result(id);
        let answers = serde_json::from_value(result["structuredContent"]["result"].clone());
        Run::of(
            root,
            answers.unwrap_or_else(|_| panic!("{result}\n{}", json!(steps))),
        )
    }

    fn theirs(&self, steps: &[Value]) -> Run {
        let twin = self.project.beside("outside");
        steps::reset(twin.as_ref(), self.project.root.as_ref());
        Run::of(twin.as_ref(), self.stock.run(&twin, steps))
    }

    /// Compares one sequence, and adds what it shows to `found`.
    fn compare(&mut self, mut steps: Vec<Value>, found: &mut Findings) {
        let mut checked = 0;
        'again: loop {
            let (ours, theirs) = (self.ours(&steps), self.theirs(&steps));
            for at in (checked..steps.len()).filter(|at| ours.answers[*at] != theirs.answers[*at]) {
                let difference = Difference {
                    twins: self,
                    steps: &steps[..=at],
                    ours: &ours.answers[at],
                    theirs: &theirs.answers[..=at],
                };
                found.add(difference.name(), || difference.to_string());
                // From a step that took effect on one side only, the two would drift apart.
                if ours.answers[at] == "ok"
                    || theirs.answers[at] == "ok"
                    || parts(&steps[at]).0 == "splice-from"
                {
                    steps.remove(at);
                    checked = at;
                    continue 'again;
                }
            }
            for path in ours.tree.keys().chain(theirs.tree.keys()) {
                let (our, their) = (ours.tree.get(path), theirs.tree.get(path));
                if our != their {
                    let name = intended::in_tree(self.is_held, our, their);
                    found.add(name, || {
                        format!("{path:?} is {our:?}, not {their:?}, after {}", json!(steps))
                    });
                }
            }
            let answered = steps.into_iter().zip(theirs.answers);
            let succeeded = answered.filter(|(_, answer)| answer == "ok");
            return found.succeeded.extend(succeeded.map(|(step, _)| step));
        }
    }
}

#[derive(Default)]
struct Findings {
    intended: BTreeSet<&'static str>,
    unintended: Vec<String>,
    /// The steps that succeeded on both sides.
    succeeded: Vec<Value>,
}

impl Findings {
    fn add(&mut self, name: Option<&'static str>, describe: impl Fn() -> String) {
        match name {
            Some(name) => _ = self.intended.insert(name),
            None => self.unintended.push(describe()),
        }
    }
}

fn compare(writes: &str) {
    let count =
        std::env::var("TOOLCELL_TEST_SEQUENCES").map_or(SEQUENCES, |count| count.parse().unwrap());
    let (mut twins, mut runner) = (Twins::new(writes), TestRunner::deterministic());
    let mut found = Findings::default();
    let random = (0..count).map(|_| steps::sequence().new_tree(&mut runner).unwrap().current());
    for steps in intended::examples().into_iter().chain(random) {
        twins.compare(steps, &mut found);
    }
    assert!(
        found.unintended.is_empty(),
        "{}",
        found.unintended.join("\n")
    );
    assert_eq!(found.intended, intended::documented(twins.is_held));
    // Sequences in which nearly every step fails would prove little.
    for name in [
        "open-at",
        "rename-at",
        "create-directory-at",
        "remove-directory-at",
        "unlink-file-at",
        "write",
        "set-size",
    ] {
        let times = found
            .succeeded
            .iter()
            .filter(|step| parts(step).0 == name)
            .count();
        assert!(times >= 5, "{name} succeeded {times} times");
    }
}

#[test]
fn held_writes_differ_from_wasmtime_only_as_documented() {
    compare("atomic");
}

#[test]
fn direct_writes_differ_from_wasmtime_only_as_documented() {
    compare("direct");
}
