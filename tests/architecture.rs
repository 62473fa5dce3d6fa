//! No crate has an import circle among its modules, so each can be read from its leaves upwards.
//!
//! A module uses another if it names an item that the other defines. A re-export is followed to that
//! definition, and is no use by itself. Sources are read as tokens, so paths inside macros count too.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The segments of a path. A module's own name starts with `crate`.
type Name = Vec<String>;

#[derive(Default)]
struct Module {
    /// What each name that a `use` brings in stands for.
    imports: BTreeMap<String, Name>,
    /// Every path in the module's code and in its private imports, as it is written.
    mentions: Vec<Name>,
}

#[derive(Default)]
struct Crate(BTreeMap<Name, Module>);

/// A token's text. A group is shown as `{` if it has braces, and otherwise as `(`.
fn word(token: &TokenTree) -> String {
    match token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => "{".into(),
        TokenTree::Group(_) => "(".into(),
        other => other.to_string(),
    }
}

fn child(parent: &[String], name: &str) -> Name {
    [parent, &[name.to_owned()]].concat()
}

impl Crate {
    fn read_file(&mut self, module: &Name, file: &Path, directory: &Path) {
        let text =
            fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
        self.read(module, directory, text.parse().unwrap());
    }

    /// Reads code of `module`, whose submodules have their files in `directory`.
    fn read(&mut self, module: &Name, directory: &Path, code: TokenStream) {
        self.0.entry(module.clone()).or_default();
        let tokens: Vec<_> = code.into_iter().collect();
        let words: Vec<_> = tokens.iter().map(word).collect();
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        let mut at = 0;
        while at < tokens.len() {
            at += match (&tokens[at], &words[at..]) {
                (_, ["mod", name, ";" | "{", ..]) => {
                    let start = words[..at]
                        .iter()
                        .rposition(|word| matches!(*word, ";" | "{"));
                    let attributes = &tokens[start.map_or(0, |start| start + 1)..at];
                    let attributes: String = attributes.iter().map(ToString::to_string).collect();
                    let attributes = attributes.replace(' ', "");
                    self.read_submodule(module, directory, name, &attributes, &tokens[at + 2]);
                    3
                }
                (_, ["use", rest @ ..]) if rest.first() != Some(&"<") => {
                    let length = rest.iter().take_while(|word| **word != ";").count();
                    let is_public = matches!(words[..at], [.., "pub"] | [.., "pub", "("]);
                    self.read_import(module, Vec::new(), &tokens[at + 1..][..length], is_public);
                    1 + length
                }
                // Neither a visibility nor a field or method is a path.
                (_, ["pub", "(", ..]) => 2,
                (TokenTree::Ident(_), _) if matches!(words[..at], [.., before, "."] if before != ".") => {
                    1
                }
                (TokenTree::Ident(first), [_, rest @ ..]) => {
                    let more = rest
                        .chunks_exact(3)
                        .take_while(|step| step[..2] == [":", ":"] && step[2] != "(");
                    let path: Name = [first.to_string()]
                        .into_iter()
                        .chain(more.map(|step| step[2].into()))
                        .collect();
                    let length = 3 * path.len() - 2;
                    self.0.get_mut(module).unwrap().mentions.push(path);
                    length
                }
                (TokenTree::Group(group), _) => {
                    self.read(module, directory, group.stream());
                    1
                }
                _ => 1,
            };
        }
    }

    fn read_submodule(
        &mut self,
        parent: &Name,
        directory: &Path,
        name: &str,
        attributes: &str,
        body: &TokenTree,
    ) {
        if attributes.contains("[cfg(test)]") {
            return;
        }
        let module = child(parent, name);
        let below = directory.join(name);
        if let TokenTree::Group(body) = body {
            return self.read(&module, &below, body.stream());
        }
        let mut files = vec![below.with_extension("rs"), below.join("mod.rs")];
        let other = attributes
            .split("path=\"")
            .nth(1)
            .and_then(|rest| rest.split('"').next());
        let other = other.map(|file| directory.join(file));
        files.extend(other.clone());
        files.retain(|file| file.is_file());
        assert!(!files.is_empty(), "{} has no file", below.display());
        for file in &files {
            // A file that `path` names has its submodules beside it.
            let beside = file.parent().filter(|_| other.as_ref() == Some(file));
            self.read_file(&module, file, beside.unwrap_or(&below));
        }
    }

    /// Reads what follows `use`, or one entry of a `{…}` in it that comes after `path`.
    fn read_import(
        &mut self,
        module: &Name,
        mut path: Name,
        tokens: &[TokenTree],
        is_public: bool,
    ) {
        let words: Name = tokens.iter().map(word).filter(|word| word != ":").collect();
        path.extend(
            words
                .iter()
                .take_while(|word| !matches!(word.as_str(), "as" | "{"))
                .cloned(),
        );
        if let Some(TokenTree::Group(group)) = tokens.last() {
            let entries: Vec<_> = group.stream().into_iter().collect();
            for entry in entries
                .split(|token| word(token) == ",")
                .filter(|entry| !entry.is_empty())
            {
                self.read_import(module, path.clone(), entry, is_public);
            }
            return;
        }
        path.pop_if(|last| last == "self");
        let name = words
            .last()
            .filter(|last| *last != "self")
            .or(path.last())
            .unwrap()
            .clone();
        let module = self.0.get_mut(module).unwrap();
        // The names behind a glob cannot be followed, so even a public one counts as a use.
        if !is_public || name == "*" {
            module.mentions.push(path.clone());
        }
        module.imports.insert(name, path);
    }

    /// The module that defines what `path` means in `from`, unless that is local or in another crate.
    fn definer(&self, from: &Name, path: &[String]) -> Option<Name> {
        let mut at = from.clone();
        for (index, segment) in path.iter().enumerate() {
            match segment.as_str() {
                "crate" => at.truncate(1),
                "super" => drop(at.pop()),
                "self" | "*" => {}
                // A lone word that is spelt like a submodule is a variable.
                name if self.0.contains_key(&child(&at, name)) && path.len() > 1 => {
                    at.push(name.into())
                }
                name => {
                    return match self
                        .0
                        .get(&at)?
                        .imports
                        .get(name)
                        .filter(|target| target[0] != name)
                    {
                        Some(target) => self.definer(&at, &[target, &path[index + 1..]].concat()),
                        None => (index > 0).then_some(at),
                    };
                }
            }
        }
        (path.len() > 1).then_some(at)
    }

    /// Each use that is part of a circle, as `user -> used`.
    fn circles(&self) -> Vec<String> {
        let mut uses = BTreeMap::new();
        for (name, module) in &self.0 {
            let used = module
                .mentions
                .iter()
                .filter_map(|path| self.definer(name, path));
            uses.insert(
                name,
                used.filter(|used| used != name).collect::<BTreeSet<_>>(),
            );
        }
        let leads_to = |from: &Name, to: &Name| {
            let mut seen = BTreeSet::new();
            let mut pending = vec![from];
            while let Some(module) = pending.pop() {
                pending.extend(uses[module].iter().filter(|used| seen.insert(*used)));
            }
            seen.contains(to)
        };
        let all = uses
            .iter()
            .flat_map(|(user, used)| used.iter().map(move |used| (user, used)));
        all.filter(|(user, used)| leads_to(used, user))
            .map(|(user, used)| format!("{} -> {}", user.join("::"), used.join("::")))
            .collect()
    }
}

/// The root file of each library and program that a manifest in or below `directory` describes.
fn crate_roots(directory: &Path) -> Vec<PathBuf> {
    let mut roots = Vec::new();
    if let Ok(manifest) = fs::read_to_string(directory.join("Cargo.toml")) {
        let programs = manifest.split("[[bin]]").skip(1);
        let programs =
            programs.filter_map(|table| table.split("path = \"").nth(1)?.split('"').next());
        roots.extend(
            programs
                .chain(["src/lib.rs", "src/main.rs"])
                .map(|root| directory.join(root)),
        );
        roots.retain(|root| root.is_file());
    }
    for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_source = !name.starts_with('.') && name != "target" && name != "node_modules";
        if is_source && entry.file_type().unwrap().is_dir() {
            roots.extend(crate_roots(&entry.path()));
        }
    }
    roots
}

#[test]
fn no_crate_has_an_import_circle() {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR"));
    let roots = crate_roots(repository);
    for known in [
        "src/lib.rs",
        "host/cli/main.rs",
        "host/store/src/lib.rs",
        "sdk/macros/src/lib.rs",
    ] {
        assert!(
            roots.contains(&repository.join(known)),
            "{known} is not among {roots:?}"
        );
    }
    let mut report = String::new();
    for root in roots {
        let mut sources = Crate::default();
        sources.read_file(&vec!["crate".into()], &root, root.parent().unwrap());
        let circles = sources.circles();
        if !circles.is_empty() {
            report += &format!("\n{}:\n    {}", root.display(), circles.join("\n    "));
        }
    }
    assert!(
        report.is_empty(),
        "these imports form circles; move what is shared to a lower module:{report}"
    );
}

fn circles_in(code: &str) -> Vec<String> {
    let mut sources = Crate::default();
    sources.read(&vec!["crate".into()], Path::new(""), code.parse().unwrap());
    sources.circles()
}

#[test]
fn a_circle_is_found_however_its_paths_are_written() {
    for use_of_a in [
        "use crate::a::A;",
        "use super::{a::{self as other}};",
        "use crate::a::*;",
        "use crate::Renamed;",
        "fn f() { println!(\"{}\", crate::Renamed::new()); }",
        "pub use crate::a::A; fn f() -> B { B { ..A } }",
    ] {
        let code = format!(
            "pub use self::a::A as Renamed; mod a {{ use crate::b::B; }} mod b {{ {use_of_a} }}"
        );
        assert_eq!(
            circles_in(&code),
            ["crate::a -> crate::b", "crate::b -> crate::a"],
            "{use_of_a}"
        );
    }
    for use_of_child in [
        "fn f() { a::g() }",
        "use self::a::g;",
        "pub use a::g; fn f() { g() }",
    ] {
        let code = format!("struct Own; {use_of_child} mod a {{ use super::Own; }}");
        assert_eq!(
            circles_in(&code),
            ["crate -> crate::a", "crate::a -> crate"],
            "{use_of_child}"
        );
    }
}

#[test]
fn re_exports_tests_and_comments_make_no_circle() {
    let code = "
        pub use a::A;
        pub use b::B;
        fn run(b: u8) { a::start(b) }
        mod a { use crate::B; }
        mod b {
            /// See [`crate::A`].
            pub(super) struct B;
            #[cfg(test)]
            mod tests { use crate::{A, run}; }
        }";
    assert_eq!(circles_in(code), [""; 0]);
}
