//! Reads TOML so that every error names its line and key.

use std::cell::RefCell;

use toml_edit::{Document, Item, TableLike};
use toolcell_core::{Error, ProblemKind, text};

const MAX_FILE_BYTES: usize = 4 << 20;

/// A parsed file.
pub struct TomlFile {
    label: String,
    line_starts: Vec<usize>,
    document: Document<String>,
    /// The errors so far, if reading goes on after one. Otherwise the first one ends it.
    problems: Option<RefCell<Vec<Error>>>,
}

impl TomlFile {
    pub fn parse(label: &str, text: &str) -> Result<Self, Error> {
        if text.len() > MAX_FILE_BYTES {
            return Err(Error::of_kind(
                ProblemKind::Configuration,
                format!(
                    "{label} is larger than the limit of {} MiB",
                    MAX_FILE_BYTES >> 20
                ),
            ));
        }
        let document = Document::parse(text.to_owned()).map_err(|error| {
            // The parser's own text quotes the whole line, however long it is.
            let before = error
                .span()
                .and_then(|span| text.get(..span.start))
                .unwrap_or_default();
            let line = before.split('\n').count();
            let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
            let written = text.split('\n').nth(line - 1).unwrap_or_default();
            let conflict = text::has_merge_conflict(text).then_some("resolve its merge conflict");
            let advice = conflict.or_else(|| text::syntax_advice(written));
            let advice = advice
                .map(|advice| format!("; {advice}"))
                .unwrap_or_default();
            Error::of_kind(
                ProblemKind::Configuration,
                format!(
                    "{label} line {line}, column {column}: not valid TOML: {}{advice}",
                    error.message()
                ),
            )
        })?;
        let line_starts = std::iter::once(0)
            .chain(text.match_indices('\n').map(|(at, _)| at + 1))
            .collect();
        Ok(Self {
            label: label.to_owned(),
            line_starts,
            document,
            problems: None,
        })
    }

    /// Lets `read` take each key that is wrong as if it had been left out, and gives all the errors.
    pub fn all_problems(mut self, read: impl FnOnce(&Self) -> Result<(), Error>) -> Vec<Error> {
        self.problems = Some(RefCell::default());
        let last = read(&self).err();
        let problems = self.problems.unwrap_or_default().into_inner();
        problems.into_iter().chain(last).collect()
    }

    /// Gives None for an error that has been put among the problems.
    fn attempt<T>(&self, read: impl FnOnce() -> Result<T, Error>) -> Result<Option<T>, Error> {
        let Some(problems) = &self.problems else {
            return read().map(Some);
        };
        let before = problems.borrow().len();
        Ok(read()
            .map_err(|error| {
                // A table whose key was wrong would otherwise be told that it lacks that key, too.
                let mut problems = problems.borrow_mut();
                let is_own = problems.len() == before;
                problems.extend(is_own.then_some(error));
            })
            .ok())
    }

    pub fn root(&self) -> Field<'_> {
        Field {
            source: self,
            path: String::new(),
            offset: 0,
            item: self.document.as_item(),
        }
    }
}

/// A key and its value.
pub struct Field<'a> {
    source: &'a TomlFile,
    path: String,
    offset: usize,
    item: &'a Item,
}

impl<'a> Field<'a> {
    /// Where the field is written, such as `toolcell.toml line 4`.
    pub fn place(&self) -> String {
        let line = self
            .source
            .line_starts
            .partition_point(|start| *start <= self.offset);
        format!("{} line {line}", self.source.label)
    }

    pub fn error(&self, problem: impl std::fmt::Display) -> Error {
        Error::of_kind(
            ProblemKind::Configuration,
            format!(
                "{}: `{}`: {problem}",
                self.place(),
                text::one_line(&self.path)
            ),
        )
    }

    pub fn expected(&self, what: &str) -> Error {
        self.error(format!("expected {what}, found {}", self.item.type_name()))
    }

    pub fn item(&self) -> &'a Item {
        self.item
    }

    /// This field, but with the line of the list's entry `index`, so that an error names that line.
    pub fn entry(&self, index: usize) -> Option<Self> {
        let offset = self.item.as_array()?.get(index)?.span()?.start;
        Some(Self {
            path: self.path.clone(),
            offset,
            ..*self
        })
    }

    /// The members of a table whose keys are the user's to choose.
    pub fn entries(&self) -> Result<Vec<(&'a str, Field<'a>)>, Error> {
        let table: &dyn TableLike = self
            .item
            .as_table_like()
            .ok_or_else(|| self.expected("a table"))?;
        let member = |(name, item): (&'a str, &'a Item)| {
            let span = table.key(name).and_then(toml_edit::Key::span);
            let path = if self.path.is_empty() {
                name.to_owned()
            } else {
                format!("{}.{name}", self.path)
            };
            (
                name,
                Field {
                    source: self.source,
                    path,
                    offset: span.map_or(self.offset, |span| span.start),
                    item,
                },
            )
        };
        Ok(table.iter().map(member).collect())
    }

    /// A table that may hold only `known` keys.
    pub fn table(&self, known: &[&'static str]) -> Result<Table<'a>, Error> {
        let entries = self.entries()?;
        for (name, field) in entries.iter().filter(|(name, _)| !known.contains(name)) {
            let advice = match text::nearest(name, known.iter().copied()) {
                Some(nearest) => format!("did you mean `{nearest}`? The keys"),
                None => "the keys".to_owned(),
            };
            let problem = format!("unknown key; {advice} here are {}", known.join(", "));
            self.source.attempt(|| Err::<(), _>(field.error(problem)))?;
        }
        Ok(Table(entries))
    }

    pub fn string(&self) -> Result<String, Error> {
        self.item
            .as_str()
            .map(str::to_owned)
            .ok_or_else(|| self.expected("a string in quotes"))
    }

    pub fn boolean(&self) -> Result<bool, Error> {
        self.item
            .as_bool()
            .ok_or_else(|| self.expected("true or false, without quotes"))
    }

    /// A string, converted by `parse`.
    pub fn parsed<T>(&self, parse: impl FnOnce(&str) -> Result<T, Error>) -> Result<T, Error> {
        parse(&self.string()?).map_err(|error| self.error(error))
    }

    /// A list of strings, each converted by `parse`.
    pub fn list<T>(&self, parse: impl Fn(&str) -> Result<T, Error>) -> Result<Vec<T>, Error> {
        let wanted = "a list of strings, such as [\"a\", \"b\"]";
        let array = self.item.as_array().ok_or_else(|| self.expected(wanted))?;
        let entry = |value: &toml_edit::Value| {
            let offset = value.span().map_or(self.offset, |span| span.start);
            let parsed = match value.as_str() {
                Some(text) => parse(text),
                None => Err(Error::new(format!(
                    "expected {wanted}, found {} in it",
                    value.type_name()
                ))),
            };
            parsed.map_err(|error| {
                Field {
                    path: self.path.clone(),
                    offset,
                    ..*self
                }
                .error(error)
            })
        };
        array.iter().map(entry).collect()
    }
}

/// A table whose keys are all known.
pub struct Table<'a>(Vec<(&'a str, Field<'a>)>);

impl<'a> Table<'a> {
    pub fn get<T>(
        &self,
        key: &str,
        read: impl FnOnce(&Field<'a>) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        self.0
            .iter()
            .find(|(name, _)| *name == key)
            .map_or(Ok(None), |(_, field)| field.source.attempt(|| read(field)))
    }

    /// A list that is empty when left out.
    pub fn list<T>(
        &self,
        key: &str,
        parse: impl Fn(&str) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        Ok(self
            .get(key, |field| field.list(parse))?
            .unwrap_or_default())
    }

    /// A table of named things, which is empty when left out.
    pub fn named<T>(
        &self,
        key: &str,
        read: impl Fn(&str, &Field<'a>) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let entries = self.get(key, Field::entries)?.unwrap_or_default();
        entries
            .iter()
            .filter_map(|(name, field)| field.source.attempt(|| read(name, field)).transpose())
            .collect()
    }
}
