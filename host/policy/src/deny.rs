//! A plugin's `deny` patterns, compiled so that each matches what its writer meant.

use std::path::{Component, Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use toolcell_core::Error;
use unicode_normalization::UnicodeNormalization;

use crate::access::is_within;
use crate::protected::fold;

const GLOB_MARKS: [char; 7] = ['*', '?', '[', ']', '{', '}', '\\'];

/// How many bytes of globs one matcher takes. The library refuses to compile much over 100 KB of them at once.
const BYTES_IN_A_MATCHER: usize = 32 << 10;

/// Where patterns start.
pub struct Anchors<'a> {
    pub root: &'a Path,
    pub home: Option<&'a Path>,
    /// Where an absolute path really leads.
    pub real: &'a dyn Fn(&Path) -> PathBuf,
}

/// A plugin's `deny` patterns. They are all rewritten to match absolute paths.
#[derive(Clone, Debug, Default)]
pub struct DenyRules {
    root: PathBuf,
    /// The patterns in order, a run of them in each.
    matchers: Vec<Gitignore>,
    /// Whether a pattern that is written as a path, such as `~/work`, covers the project's own directory.
    covers_root: bool,
}

impl DenyRules {
    pub fn new(patterns: &[String], anchors: &Anchors<'_>) -> Result<Self, Error> {
        if patterns.is_empty() {
            return Ok(Self::default());
        }
        let (mut all, mut as_paths) = (Vec::new(), Vec::new());
        for written in patterns {
            let pattern = written.strip_prefix('!').unwrap_or(written);
            let negation = if pattern == written { "" } else { "!" };
            // Frameworks name folders `[id]`, which as a pattern would match only `i` and `d`.
            let by_name =
                (negation.is_empty() && !pattern.contains('\\') && pattern.contains(['[', '{']))
                    .then(|| escape(pattern, &['[', ']', '{', '}']));
            for pattern in by_name.as_deref().into_iter().chain([pattern]) {
                for (glob, is_path) in anchors.globs(pattern, !negation.is_empty()) {
                    let line = format!("{negation}{}", fold_glob(&glob));
                    as_paths.extend(is_path.then(|| line.clone()));
                    all.push(line);
                }
            }
        }
        let root = PathBuf::from(fold(anchors.root).as_ref());
        let covers_root = matches_up_to(&compile(&as_paths)?, &root, true, Path::new("/"));
        Ok(Self {
            root,
            matchers: compile(&all)?,
            covers_root,
        })
    }

    /// Whether `path`, or a directory above it, is denied.
    pub fn covers(&self, path: &Path, is_dir: bool) -> bool {
        let matchers = &self.matchers;
        if matchers.is_empty() {
            return false;
        }
        let folded = fold(path);
        let path = Path::new(folded.as_ref());
        if is_within(path, &self.root) {
            // A bare name such as `src` must not match the directories that the project lies in.
            return self.covers_root || matches_up_to(matchers, path, is_dir, &self.root);
        }
        !path.is_absolute() || matches_up_to(matchers, path, is_dir, Path::new("/"))
    }
}

fn compile(lines: &[String]) -> Result<Vec<Gitignore>, Error> {
    let invalid = |error: ignore::Error| Error::new(format!("deny: {error}"));
    let mut matchers = Vec::new();
    let (mut builder, mut bytes) = (GitignoreBuilder::new("."), 0);
    for (index, line) in lines.iter().enumerate() {
        builder.add_line(None, line).map_err(invalid)?;
        bytes += line.len();
        if bytes >= BYTES_IN_A_MATCHER || index + 1 == lines.len() {
            matchers.push(builder.build().map_err(invalid)?);
            (builder, bytes) = (GitignoreBuilder::new("."), 0);
        }
    }
    Ok(matchers)
}

/// Whether `path` matches, or a directory between it and `top` does.
fn matches_up_to(matchers: &[Gitignore], path: &Path, is_dir: bool, top: &Path) -> bool {
    let steps = path
        .ancestors()
        .take_while(|step| *step != top)
        .filter_map(|step| step.strip_prefix("/").ok());
    steps.enumerate().any(|(height, step)| {
        // The last pattern that matches decides.
        let mut verdicts =
            (matchers.iter().rev()).map(|matcher| matcher.matched(step, is_dir || height > 0));
        verdicts
            .find(|verdict| !verdict.is_none())
            .is_some_and(|verdict| verdict.is_ignore())
    })
}

/// Folds `glob` as paths are folded. That turns a wide `［` into `[`, which must stay part of a name.
fn fold_glob(glob: &str) -> String {
    let mut escaped = String::new();
    for character in glob.chars() {
        if character.is_ascii() {
            escaped.push(character);
        } else {
            let plain = String::from_iter(character.nfkc());
            escaped += &escape(&escape(&plain, &GLOB_MARKS), &[',', ' ']);
        }
    }
    fold(Path::new(&escaped)).into_owned()
}

fn escape(text: &str, marks: &[char]) -> String {
    text.chars()
        .flat_map(|c| marks.contains(&c).then_some('\\').into_iter().chain([c]))
        .collect()
}

fn below(directory: &Path, rest: &str) -> String {
    let directory = escape(
        directory.to_string_lossy().trim_end_matches('/'),
        &GLOB_MARKS,
    );
    if rest.is_empty() {
        directory
    } else {
        format!("{directory}/{rest}")
    }
}

impl Anchors<'_> {
    /// The globs that `pattern` stands for, each with whether it was written as a path.
    fn globs(&self, pattern: &str, is_negated: bool) -> Vec<(String, bool)> {
        let as_path = |base: &Path, rest: &str| self.spellings(base, rest).map(|glob| (glob, true));
        let (first, rest) = pattern.split_once('/').unwrap_or((pattern, ""));
        match (first, self.home) {
            ("~", Some(home)) => as_path(home, rest).into(),
            ("." | "..", _) => as_path(self.root, pattern).into(),
            // As in `.gitignore`, a leading slash means the project. People also write absolute paths.
            ("", _) => {
                let absolute = self.spellings(Path::new("/"), rest);
                let names_project = Path::new(&absolute[1]).starts_with(below(self.root, ""));
                // `/app` means the project's `app` folder, even if the project lies in `/app`.
                let is_path = rest.trim_end_matches('/').contains('/') && !rest.starts_with('*');
                let in_project =
                    (!(is_negated && names_project)).then(|| (below(self.root, rest), false));
                in_project
                    .into_iter()
                    .chain(absolute.map(|glob| (glob, is_path)))
                    .collect()
            }
            ("**", _) => vec![(pattern.to_owned(), false)],
            // Said outright, since a name may begin with what folds to a `!` or a `#`.
            _ if rest.is_empty() => vec![(format!("**/{pattern}"), false)],
            _ => vec![(below(self.root, pattern), false)],
        }
    }

    /// `rest` below `base`, as it was written and with the links on its way to the project followed. A link
    /// inside the project is not followed here, since it could turn a negated pattern onto a denied path.
    fn spellings(&self, base: &Path, rest: &str) -> [String; 2] {
        let mut written = base.to_owned();
        let mut real = (self.real)(base);
        let mut components = Path::new(rest).components();
        loop {
            match components.clone().next() {
                Some(Component::CurDir) => {}
                Some(Component::ParentDir) => {
                    written.pop();
                    real.pop();
                }
                Some(Component::Normal(name)) if !name.to_string_lossy().contains(GLOB_MARKS) => {
                    written.push(name);
                    let is_inside = real.starts_with(self.root);
                    real.push(name);
                    if !is_inside {
                        real = (self.real)(&real);
                    }
                }
                _ => break,
            }
            components.next();
        }
        [written, real].map(|directory| below(&directory, &components.as_path().to_string_lossy()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `/link` leads to `/home`, and the home directory is named through it.
    fn rules(patterns: &[&str]) -> DenyRules {
        let real = |path: &Path| match path.strip_prefix("/link") {
            Ok(rest) => Path::new("/home")
                .components()
                .chain(rest.components())
                .collect(),
            Err(_) => path.to_owned(),
        };
        let anchors = Anchors {
            root: Path::new("/home/u/p"),
            home: Some(Path::new("/link/u")),
            real: &real,
        };
        DenyRules::new(
            &patterns.iter().map(ToString::to_string).collect::<Vec<_>>(),
            &anchors,
        )
        .unwrap()
    }

    fn denied(pattern: &str, path: &str) -> bool {
        rules(&[pattern]).covers(Path::new(path), false)
    }

    #[test]
    fn patterns_match_however_they_are_anchored() {
        for pattern in [
            "private",
            "/private",
            "./private",
            "private/",
            "private/*",
            "~/p/private",
            "~/*/private",
            "~/**/private",
            "/home/u/p/private",
            "/link/u/p/private",
            "/home/*/p/private",
            "../p/private",
            "../*/private",
        ] {
            assert!(denied(pattern, "/home/u/p/Private/a"), "{pattern}");
            assert!(!denied(pattern, "/home/u/p/public/a"), "{pattern}");
        }
        for pattern in [
            "**/*.db",
            "*.db",
            "../q/*.db",
            "~/q",
            "/home/u/q",
            "/link/u/q",
        ] {
            assert!(denied(pattern, "/home/u/q/a.db"), "{pattern}");
        }
        assert!(denied("caf\u{e9}", "/home/u/p/cafe\u{301}"));
        assert!(!denied("home", "/home/u/p/a"));
    }

    #[test]
    fn a_path_at_or_above_the_project_covers_it() {
        for pattern in ["~", "~/p", "~/*", "..", "/home/u"] {
            assert!(denied(pattern, "/home/u/p/a"), "{pattern}");
        }
        assert!(!denied("/home", "/home/u/p/a"));
        assert!(!rules(&["~/*", "!~/p"]).covers(Path::new("/home/u/p/a"), false));
    }

    #[test]
    fn a_negation_lets_back_in_what_it_names() {
        for negation in ["!/src", "!src", "!./src", "!~/p/src", "!/link/u/p/src"] {
            let rules = rules(&["/*", negation]);
            assert!(
                !rules.covers(Path::new("/home/u/p/src/a"), false),
                "{negation}"
            );
            assert!(
                rules.covers(Path::new("/home/u/p/docs/a"), false),
                "{negation}"
            );
        }
    }

    #[test]
    fn a_wide_character_that_folds_to_a_mark_is_part_of_a_name() {
        for name in ["！a", "＃a", "a/［x］", "｛a", "a／b", "a＊", "a＼b", "a¨"] {
            assert!(denied(name, &format!("/home/u/p/{name}/k")), "{name}");
            assert!(!denied(name, "/home/u/p/ab/k"), "{name}");
        }
        let anchors = Anchors {
            root: Path::new("/home/［work］"),
            home: None,
            real: &Path::to_owned,
        };
        let rules = DenyRules::new(&["docs/hr".into()], &anchors).unwrap();
        assert!(rules.covers(Path::new("/home/［work］/docs/hr/k"), false));
        assert!(!rules.covers(Path::new("/home/［work］/docs/k"), false));
    }

    #[test]
    fn brackets_match_as_a_class_and_as_a_name() {
        assert!(
            denied("app/[id]", "/home/u/p/app/[id]/page.js")
                && denied("app/[id]", "/home/u/p/app/i")
        );
        assert!(!denied("app/[id]", "/home/u/p/app/id"));
    }
}
