//! Writes an operation's path as a need has it, with each parameter in the shape that its values may take.

use heck::ToSnakeCase;
use serde_json::Value;
use toolcell_core::Error;

use crate::document::{Document, members, string};
use crate::parameters::Parameter;

/// The last word in the name of a parameter that usually holds slashes, though few descriptions say so.
const WITH_SLASHES: [&str; 13] = [
    "archive",
    "basehead",
    "branch",
    "dir",
    "directory",
    "file",
    "filepath",
    "folder",
    "key",
    "path",
    "ref",
    "sha",
    "tag",
];

/// A parameter's place in the path, as the description writes it.
pub struct Slot<'a> {
    pub name: &'a str,
    /// Whether it is written `{+name}`, `{name+}` or `{name*}`, which all mean several segments.
    is_greedy: bool,
    /// The path up to the end of this place.
    path_so_far: &'a str,
    /// The text from there to the next place.
    pub after: &'a str,
}

/// The text before the path's first place, and then its places.
pub fn slots(path: &str) -> Result<(&str, Vec<Slot<'_>>), Error> {
    let mut pieces = path.split('{');
    let start = pieces.next().filter(|start| start.starts_with('/'));
    let start = start.ok_or_else(|| Error::new("its path does not start with a slash"))?;
    let mut end = start.len();
    let slots = pieces.map(|piece| {
        let (inside, after) = piece
            .split_once('}')
            .ok_or_else(|| Error::new("its path has a `{` with no `}`"))?;
        let name = inside.trim_matches(['+', '*']);
        end += 1 + piece.len();
        Ok(Slot {
            name,
            is_greedy: name != inside,
            path_so_far: &path[..end - after.len()],
            after,
        })
    });
    Ok((start, slots.collect::<Result<_, Error>>()?))
}

impl Slot<'_> {
    /// What stands for it in the need, where `argument` fills it in. `schema` is the argument's.
    pub fn written(
        &self,
        document: &Document,
        path: &str,
        parameter: &Parameter<'_>,
        argument: &str,
        schema: &Value,
    ) -> Result<String, Error> {
        let is = |kind: &str| schema["type"] == kind;
        let start = match string(&parameter.written["style"]) {
            "label" => ".".to_owned(),
            "matrix" => format!(";{}=", self.name),
            _ => String::new(),
        };
        let is_spread = parameter.written["explode"] == true && !start.is_empty();
        let has_other_separator =
            !matches!(string(&parameter.written["collectionFormat"]), "" | "csv");
        if is("object") || (is("array") && (is_spread || has_other_separator)) {
            let name = self.name;
            return Err(Error::new(format!(
                "its path parameter `{name}` is an object, or a list that is not joined by commas, and the host could not check such a path"
            )));
        }
        let is_marked = self.is_greedy
            || ["x-multi-segment", "allowReserved"]
                .iter()
                .any(|key| parameter.written[key] == true);
        // With real slashes, a value could spell another operation's path below this one.
        let is_leaf = || {
            let below = format!("{path}/");
            self.path_so_far == path
                && path
                    .rsplit('/')
                    .next()
                    .is_some_and(|last| last.starts_with('{') && last.matches('{').count() == 1)
                && !members(&document.root["paths"]).any(|(other, _)| other.starts_with(&below))
        };
        let is_name = matches!(self.name, "name" | "label");
        let mark = if is("array") {
            ","
        } else if is_marked && start.is_empty() && is_leaf() {
            "..."
        } else if is_marked || self.usually_has_slashes(parameter) || (is_name && is_leaf()) {
            "/"
        } else {
            ""
        };
        Ok(format!("{start}{{{argument}{mark}}}"))
    }

    /// The values with which this place would spell the path of another operation, as `me` does in `/users/{id}`.
    pub fn other_operations<'a>(
        &self,
        document: &'a Document,
        path: &str,
        method: &str,
    ) -> Vec<&'a str> {
        let (before, after) = (
            self.path_so_far.rsplit_once('{').unwrap_or_default().0,
            &path[self.path_so_far.len()..],
        );
        let method = method.to_lowercase();
        let others =
            members(&document.root["paths"]).filter(|(_, item)| item.get(&method).is_some());
        let values =
            others.filter_map(|(other, _)| other.strip_prefix(before)?.strip_suffix(after));
        values
            .filter(|value| !value.is_empty() && !value.contains(['{', '/']))
            .collect()
    }

    fn usually_has_slashes(&self, parameter: &Parameter<'_>) -> bool {
        let name = self.name.to_snake_case();
        let last_word = name
            .trim_end_matches("_name")
            .rsplit('_')
            .next()
            .unwrap_or_default();
        let prose = string(&parameter.written["description"]).to_ascii_lowercase();
        WITH_SLASHES.contains(&last_word)
            || ["slash", "url-encoded", "url encoded", "branch"]
                .iter()
                .any(|word| prose.contains(word))
    }
}
