//! Changes to `toolcell.toml` that keep its comments and order.

use toml_edit::{Array, DocumentMut, Item, RawString, Table, TableLike};
use toolcell_core::{Error, Label, text};

/// One plugin's table, open for editing.
pub struct PluginEditor {
    document: DocumentMut,
    plugin: String,
    crlf: bool,
    bom: bool,
}

impl PluginEditor {
    pub fn new(text: &str, plugin: &str) -> Result<Self, Error> {
        let document = text
            .parse()
            .map_err(|error: toml_edit::TomlError| Error::new(error.to_string()))?;
        Ok(Self {
            document,
            plugin: plugin.to_owned(),
            crlf: text.contains("\r\n"),
            bom: text.starts_with(text::BOM),
        })
    }

    fn table(&mut self) -> Result<&mut dyn TableLike, Error> {
        let plugins = self
            .document
            .get_mut("plugins")
            .and_then(Item::as_table_like_mut);
        let table = plugins
            .and_then(|plugins| plugins.get_mut(&self.plugin))
            .and_then(Item::as_table_like_mut);
        table.ok_or_else(|| {
            Error::new(format!(
                "toolcell.toml has no plugin `{}`",
                text::one_line(&self.plugin)
            ))
        })
    }

    /// Starts the plugin's table, at the end of the file.
    pub fn create(&mut self) -> Result<(), Error> {
        let mut table = Table::new();
        if !self.document.get("plugins").is_some_and(Item::is_value) {
            // Comments that end the file stay where they are, above the new table.
            table
                .decor_mut()
                .set_prefix(format!("{}\n", comments(Some(self.document.trailing()))));
            table.set_position(Some(isize::MAX));
            self.document.set_trailing("");
        }
        child(self.document.as_table_mut(), "plugins")?.insert(&self.plugin, Item::Table(table));
        Ok(())
    }

    /// Takes out the plugin's table and those below it, and returns their text. Comments above it stay.
    pub fn delete(&mut self) -> Result<String, Error> {
        self.table()?;
        let mut removed = child(self.document.as_table_mut(), "plugins")?
            .remove(&self.plugin)
            .unwrap_or_default();
        if let Some(table) = removed.as_table_mut() {
            let kept = comments(table.decor().prefix());
            table.decor_mut().set_prefix("");
            let before = |text: Option<&RawString>| {
                format!(
                    "{kept}{}",
                    text.and_then(RawString::as_str).unwrap_or_default()
                )
            };
            let position = table.position().unwrap_or(isize::MAX);
            let next = next_header(self.document.as_table(), position).and_then(|(_, keys)| {
                keys.iter()
                    .try_fold(self.document.as_table_mut(), |table, key| {
                        table.get_mut(key)?.as_table_mut()
                    })
            });
            match next.map(Table::decor_mut) {
                Some(decor) => decor.set_prefix(before(decor.prefix())),
                None => {
                    let trailing = before(Some(self.document.trailing()));
                    self.document.set_trailing(trailing);
                }
            }
        }
        let mut alone = DocumentMut::new();
        child(alone.as_table_mut(), "plugins")?.insert(&self.plugin, removed);
        Ok(alone.to_string())
    }

    pub fn get(&mut self, key: &str) -> Option<String> {
        self.table().ok()?.get(key)?.as_str().map(str::to_owned)
    }

    /// Sets `key` in the plugin's table, or in the one that `below` leads to from there.
    pub fn set(&mut self, below: &[&str], key: &str, value: &str) -> Result<(), Error> {
        let mut table = self.table()?;
        for name in below {
            table = child(table, name)?;
        }
        table.insert(key, toml_edit::value(value));
        Ok(())
    }

    fn list(&mut self, key: &str) -> Result<&mut Array, Error> {
        list_in(self.table()?, key)
    }

    /// Appends `entry` to the list under `key`, laid out like the entry before it.
    pub fn add(&mut self, key: &str, entry: &str) -> Result<(), Error> {
        append(self.list(key)?, entry);
        Ok(())
    }

    /// Gives one of the plugin's tools `label`.
    pub fn set_label(&mut self, tool: &str, label: &Label) -> Result<(), Error> {
        let table = child(child(self.table()?, "tools")?, tool)?;
        if let Some(effect) = label.effect {
            table.insert("effect", toml_edit::value(effect.to_string()));
        }
        for argument in &label.sends_to {
            append(list_in(table, "sends-to")?, argument);
        }
        Ok(())
    }

    /// Removes the entries under `key` that `unwanted` picks, and returns them.
    pub fn remove(
        &mut self,
        key: &str,
        unwanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<String>, Error> {
        if !self.table()?.contains_key(key) {
            return Ok(Vec::new());
        }
        let list = self.list(key)?;
        let mut removed = Vec::new();
        for index in (0..list.len()).rev() {
            let entry = list.get(index).and_then(|value| value.as_str());
            if let Some(entry) = entry.filter(|entry| unwanted(entry)).map(str::to_owned) {
                remove_entry(list, index);
                removed.insert(0, entry);
            }
        }
        Ok(removed)
    }

    /// Takes out the table of the secret `name`.
    pub fn remove_secret(&mut self, name: &str) -> Result<(), Error> {
        child(self.table()?, "secrets")?.remove(name);
        Ok(())
    }

    /// Sets `key`, keeping any comment.
    pub fn switch(&mut self, key: &str, on: bool) -> Result<(), Error> {
        let table = self.table()?;
        match table.get_mut(key).and_then(Item::as_value_mut) {
            Some(value) => {
                let decor = value.decor().clone();
                *value = on.into();
                *value.decor_mut() = decor;
            }
            None => _ = table.insert(key, toml_edit::value(on)),
        }
        Ok(())
    }

    /// The whole file, with the line endings and the byte order mark that it had.
    pub fn finish(self) -> String {
        let mut text = self.document.to_string();
        if self.bom {
            text.insert_str(0, text::BOM);
        }
        if self.crlf {
            text.replace("\r\n", "\n").replace('\n', "\r\n")
        } else {
            text
        }
    }
}

/// `text` with `entries` added to `known` in its `[flow]` table.
pub fn with_known(text: &str, entries: &[String]) -> Result<String, Error> {
    let mut editor = PluginEditor::new(text, "")?;
    let known = list_in(child(editor.document.as_table_mut(), "flow")?, "known")?;
    for entry in entries {
        if !known.iter().any(|it| it.as_str() == Some(entry)) {
            append(known, entry);
        }
    }
    Ok(editor.finish())
}

fn list_in<'a>(table: &'a mut dyn TableLike, key: &str) -> Result<&'a mut Array, Error> {
    let item = table.entry(key).or_insert(toml_edit::value(Array::new()));
    item.as_array_mut()
        .ok_or_else(|| Error::new(format!("`{key}` is not a list")))
}

fn append(list: &mut Array, entry: &str) {
    let before = list
        .iter()
        .last()
        .and_then(|last| last.decor().prefix()?.as_str());
    match before
        .and_then(|before| before.rsplit_once('\n'))
        .map(|(_, indent)| indent.to_owned())
    {
        Some(indent) => {
            // A comment after the last entry stays on that entry's line.
            let trailing = list
                .trailing()
                .as_str()
                .unwrap_or_default()
                .trim_end()
                .to_owned();
            list.push_formatted(
                toml_edit::Value::from(entry).decorated(format!("{trailing}\n{indent}"), ""),
            );
            list.set_trailing("\n");
        }
        None => list.push(entry),
    }
}

/// Takes out an entry, with the comment on its line. The parser attaches the comment that ends a line to
/// whatever follows, so the text before this entry has to move on to the next one.
fn remove_entry(list: &mut Array, index: usize) {
    let text = |raw: Option<&RawString>| {
        raw.and_then(RawString::as_str)
            .unwrap_or_default()
            .to_owned()
    };
    let removed = list.remove(index);
    let before = text(removed.decor().prefix());
    let after = match list.get(index) {
        Some(next) => text(next.decor().prefix()),
        None => text(removed.decor().suffix()) + &text(Some(list.trailing())),
    };
    let joined = match (before.rsplit_once('\n'), after.split_once('\n')) {
        (Some((lines_before, _)), Some((_, lines_after))) => {
            format!("{lines_before}\n{lines_after}")
        }
        // The removed entry shared its line with the entry before it, or with the opening bracket.
        (None, Some(_)) => after,
        (None, None) if index == list.len() => after,
        (_, None) => before,
    };
    match list.get_mut(index) {
        Some(next) => next.decor_mut().set_prefix(joined),
        None => list.set_trailing(joined),
    }
}

/// The table under `key`, made if there is none.
fn child<'a>(parent: &'a mut dyn TableLike, key: &str) -> Result<&'a mut dyn TableLike, Error> {
    if !parent.contains_key(key) {
        let mut table = Table::new();
        table.set_implicit(true);
        parent.insert(key, Item::Table(table));
    }
    let table = parent.get_mut(key).and_then(Item::as_table_like_mut);
    table.ok_or_else(|| Error::new(format!("`{key}` is not a table")))
}

/// The comment lines in `text`, without the blank lines at the end.
fn comments(text: Option<&RawString>) -> String {
    match text
        .and_then(RawString::as_str)
        .unwrap_or_default()
        .trim_end()
    {
        "" => String::new(),
        lines => format!("{lines}\n"),
    }
}

/// The keys that lead from `table` to the first header after `position`, with that header's own.
fn next_header(table: &Table, position: isize) -> Option<(isize, Vec<String>)> {
    let own = table
        .position()
        .filter(|own| *own > position)
        .map(|own| (own, Vec::new()));
    let below = table.iter().filter_map(|(key, item)| {
        let (found, keys) = next_header(item.as_table()?, position)?;
        Some((found, [vec![key.to_owned()], keys].concat()))
    });
    below.chain(own).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_removed_entry_takes_only_its_own_comment() {
        let lines = ["  'a', # one\n", "  'b', # two\n", "  'c', # three\n"];
        let file = |lines: &[&str]| format!("[plugins.p]\nread = [ # why\n{}]\n", lines.concat());
        let without = |before: &str, name: &str| {
            let mut editor = PluginEditor::new(before, "p").unwrap();
            assert_eq!(
                editor.remove("read", |entry| entry == name).unwrap(),
                [name]
            );
            editor.finish()
        };
        for (index, name) in ["a", "b", "c"].into_iter().enumerate() {
            let left = [&lines[..index], &lines[index + 1..]].concat();
            assert_eq!(without(&file(&lines), name), file(&left));
        }
        assert_eq!(
            without(&file(&[lines[0], "  'b' # two\n"]), "b"),
            file(&["  'a' # one\n"])
        );
        assert_eq!(
            without("[plugins.p]\nread = ['a', 'b']\n", "a"),
            "[plugins.p]\nread = ['b']\n"
        );
        assert_eq!(
            without("[plugins.p]\nread = ['a', 'b']\n", "b"),
            "[plugins.p]\nread = ['a']\n"
        );
    }

    #[test]
    fn edits_keep_comments_and_line_endings() {
        let before =
            "# top\r\n[plugins.a]\r\nread = [\r\n  \"x\", # why\r\n]\r\nhttp = [\"h\"] # api\r\n";
        let mut editor = PluginEditor::new(before, "a").unwrap();
        editor.add("read", "y").unwrap();
        assert_eq!(editor.remove("http", |entry| entry == "h").unwrap(), ["h"]);
        assert_eq!(
            editor.finish(),
            "# top\r\n[plugins.a]\r\nread = [\r\n  \"x\", # why\r\n  \"y\",\r\n]\r\nhttp = [] # api\r\n"
        );
    }
}
