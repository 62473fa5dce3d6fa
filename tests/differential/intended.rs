//! Recognises the differences that docs/files.md lists, by the names that it gives them.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::{Value, json};

use super::{Entry, Run, Twins, parts};

const PAGE: &str = include_str!("../../docs/files.md");

/// The names in the table of differences.
pub fn documented(is_held: bool) -> BTreeSet<&'static str> {
    let rows = PAGE
        .lines()
        .filter(|row| is_held || !row.contains("With held writes"));
    rows.filter_map(|row| row.strip_prefix("| **")?.split("**").next())
        .collect()
}

/// Sequences for what random ones meet only now and then.
pub fn examples() -> Vec<Vec<Value>> {
    let examples = json!([
        [{"open-at": ["b/a", ["read"]]}, {"select": 0}, {"remove-directory-at": "b/a"}, {"select": 1}, "stat"],
        [{"set-times-at": ["a", 1]}, {"create-directory-at": "a/n"}],
        [{"set-times-at": ["a/b", 1]}, {"rename-at": ["f", "a/b/f"]}, {"set-times-at": ["a/b", 2]}],
        [{"lstat-at": "l/"}, {"remove-directory-at": "b/a/"}],
        [{"open-at": ["n", ["create"]]}, {"write": [0, 1]}, {"set-times": 1}],
        [{"open-at": ["b/m", ["write", "create", "exclusive"]]}],
        [{"remove-directory-at": "b/a/."}, {"rename-at": ["a/.", "n"]}, {"rename-at": ["a", "b/a/."]}],
    ]);
    serde_json::from_value(examples).unwrap()
}

/// The name of a difference between the final trees.
pub fn in_tree(
    is_held: bool,
    ours: Option<&(Entry, Option<i64>)>,
    theirs: Option<&(Entry, Option<i64>)>,
) -> Option<&'static str> {
    let is_set_last = matches!(
        (ours?, theirs?),
        ((Entry::Directory, Some(_)), (Entry::Directory, None))
    );
    (is_held && is_set_last).then_some("A directory's times")
}

/// A step, the last of `steps`, to which the two sides give different answers.
pub struct Difference<'a> {
    pub twins: &'a Twins,
    pub steps: &'a [Value],
    pub ours: &'a str,
    /// wasmtime-wasi's answers to all of `steps`.
    pub theirs: &'a [String],
}

impl Difference<'_> {
    pub fn name(&self) -> Option<&'static str> {
        let (step, payload) = parts(self.steps.last()?);
        let (ours, theirs) = (self.ours, self.theirs.last()?.as_str());
        let strings = payload
            .as_array()
            .map_or(std::slice::from_ref(payload), Vec::as_slice);
        let paths = Vec::from_iter(strings.iter().filter_map(Value::as_str));
        let is_odd = |path: &&str| {
            let last = path.rsplit('/').next().unwrap();
            matches!(last, "" | "." | "..") || last.len() > 255 || last.contains('\0')
        };
        let has_slash = paths.first().is_some_and(|path| path.ends_with('/'));
        let (modes, current) = self.handles();
        let lacks = |handle: usize, flag: &str| handle > 0 && !modes[handle].contains(&flag.into());
        let is_write_only = |handle| lacks(handle, "read") && !lacks(handle, "write");
        let source = payload[0]
            .as_u64()
            .map(|handle| handle as usize % modes.len());
        let name = match step {
            _ if theirs == "not-permitted"
                && !paths.is_empty()
                && self.leaves_its_directory(step, &paths) =>
            {
                "Leaving a directory"
            }
            "link-at" | "symlink-at" if is_error(ours) => "New links",
            "rename-at" if ours == "access" && self.would_move_a_link(paths[0]) => "Moved links",
            "read" | "read-via-stream" if is_write_only(current) && is_refused_handle(theirs) => {
                "Reading"
            }
            "splice-from" if is_write_only(source?) && is_refused_handle(theirs) => "Reading",
            "write" | "write-via-stream" | "write-zeroes" | "append-via-stream" | "splice-from"
            | "set-size" | "set-times"
                if lacks(current, "write") && ours == "not-permitted" =>
            {
                "Writing"
            }
            "set-times" if current == 0 && (ours, theirs) == ("ok", "bad-descriptor") => {
                "The preopen's times"
            }
            "read-via-stream"
                if payload[1] == 0 && (ours, theirs) == ("", "StreamError::Closed") =>
            {
                "Reading nothing"
            }
            "lstat-at"
                if has_slash
                    && self
                        .gives_instead(json!({"stat-at": paths[0]}), &[ours, "not-permitted"]) =>
            {
                "A slash at the end"
            }
            "remove-directory-at"
                if has_slash
                    && theirs == "invalid"
                    && self
                        .gives_instead(json!({step: paths[0].trim_end_matches('/')}), &[ours]) =>
            {
                "A slash at the end"
            }
            _ if ours == "no-entry" && self.is_in_removed_directory() => "A removed directory",
            _ if is_error(ours) && is_error(theirs) && paths.iter().any(is_odd) => "Which error",
            _ => return None,
        };
        Some(name)
    }

    /// The flags that each handle was opened with, and the number of the one that the step acts on.
    fn handles(&self) -> (Vec<&[Value]>, usize) {
        let (mut modes, mut current) = (vec![&[][..]], 0);
        for (step, answer) in self.before().iter().zip(self.theirs) {
            match parts(step) {
                ("select", handle) => current = handle.as_u64().unwrap() as usize % modes.len(),
                ("open-at", payload) if answer == "ok" => {
                    current = modes.len();
                    modes.push(payload[1].as_array().unwrap());
                }
                _ => {}
            }
        }
        (modes, current)
    }

    fn before(&self) -> &[Value] {
        &self.steps[..self.steps.len() - 1]
    }

    /// What wasmtime-wasi gives with `instead` in the step's place. That tells how things stood.
    fn with(&self, instead: &[Value]) -> Run {
        self.twins.theirs(&[self.before(), instead].concat())
    }

    /// Whether even looking at one of the paths is refused. The second of two starts at the preopen.
    fn leaves_its_directory(&self, step: &str, paths: &[&str]) -> bool {
        let mut looks = vec![json!({"stat-at": paths[usize::from(step == "symlink-at")]})];
        if let [_, second] = paths {
            looks.extend([json!({"select": 0}), json!({"stat-at": second})]);
        }
        self.with(&looks).answers[self.before().len()..].contains(&"not-permitted".into())
    }

    fn would_move_a_link(&self, from: &str) -> bool {
        let tree = self.with(&[json!({"rename-at": [from, "moved"]})]).tree;
        tree.iter()
            .any(|(path, (entry, _))| path.starts_with("moved") && matches!(entry, Entry::Link(_)))
    }

    fn is_in_removed_directory(&self) -> bool {
        self.gives_instead(json!({"create-directory-at": "new"}), &["no-entry"])
    }

    fn gives_instead(&self, step: Value, expected: &[&str]) -> bool {
        expected.contains(&self.with(&[step]).answers.last().unwrap().as_str())
    }
}

impl fmt::Display for Difference<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (step, theirs) = (self.steps.last().unwrap(), self.theirs.last().unwrap());
        let effective = self
            .before()
            .iter()
            .zip(self.theirs)
            .filter(|(_, answer)| *answer == "ok");
        let before = Value::from_iter(effective.map(|(step, _)| step.clone()));
        write!(
            f,
            "{step} gives {:?}, not {theirs:?}, after {before}",
            self.ours
        )
    }
}

fn is_error(answer: &str) -> bool {
    let errors = "access busy exist invalid is-directory loop name-too-long no-entry not-directory not-empty not-permitted";
    errors.split(' ').any(|error| error == answer)
}

/// Whether this is how a handle refuses what it was not opened for.
fn is_refused_handle(answer: &str) -> bool {
    answer == "bad-descriptor" || answer.contains("LastOperationFailed")
}
