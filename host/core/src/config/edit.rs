//! Changes to `toolcell.toml` that keep its comments and order.

use toml_edit::{Array, DocumentMut, Item, TableLike};

use crate::{Error, text};

const BOM: char = '\u{feff}';

/// One plugin's table, open for editing.
pub struct PluginEditor {
    document: DocumentMut,
    plugin: String,
    crlf: bool,
    bom: bool,
}

impl PluginEditor {
    pub fn new(text: &str, plugin: &str) -> Result<Self, Error> {
        let document = text.parse().map_err(|error: toml_edit::TomlError| Error::new(error.to_string()))?;
        Ok(Self {
            document,
            plugin: plugin.to_owned(),
            crlf: text.contains("\r\n"),
            bom: text.starts_with(BOM),
        })
    }

    fn table(&mut self) -> Result<&mut dyn TableLike, Error> {
        let plugins = self.document.get_mut("plugins").and_then(Item::as_table_like_mut);
        let table =
            plugins.and_then(|plugins| plugins.get_mut(&self.plugin)).and_then(Item::as_table_like_mut);
        table.ok_or_else(|| {
            Error::new(format!("toolcell.toml has no plugin `{}`", text::one_line(&self.plugin)))
        })
    }

    fn list(&mut self, key: &str) -> Result<&mut Array, Error> {
        let item = self.table()?.entry(key).or_insert(toml_edit::value(Array::new()));
        item.as_array_mut().ok_or_else(|| Error::new(format!("`{key}` is not a list")))
    }

    /// Appends `entry` to the list under `key`, laid out like the entry before it.
    pub fn add(&mut self, key: &str, entry: &str) -> Result<(), Error> {
        let list = self.list(key)?;
        let before = list.iter().last().and_then(|last| last.decor().prefix()?.as_str());
        match before.and_then(|before| before.rsplit_once('\n')).map(|(_, indent)| indent.to_owned()) {
            Some(indent) => {
                // A comment after the last entry stays on that entry's line.
                let trailing = list.trailing().as_str().unwrap_or_default().trim_end().to_owned();
                list.push_formatted(
                    toml_edit::Value::from(entry).decorated(format!("{trailing}\n{indent}"), ""),
                );
                list.set_trailing("\n");
            }
            None => list.push(entry),
        }
        Ok(())
    }

    /// Removes the entries under `key` that `unwanted` picks, and returns them.
    pub fn remove(&mut self, key: &str, unwanted: impl Fn(&str) -> bool) -> Result<Vec<String>, Error> {
        let mut removed = Vec::new();
        if self.table()?.contains_key(key) {
            self.list(key)?.retain(|value| {
                let gone = value.as_str().filter(|entry| unwanted(entry));
                removed.extend(gone.map(str::to_owned));
                gone.is_none()
            });
        }
        Ok(removed)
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
            text.insert(0, BOM);
        }
        if self.crlf { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edits_keep_comments_and_line_endings() {
        let before = "# top\r\n[plugins.a]\r\nread = [\r\n  \"x\", # why\r\n]\r\nhttp = [\"h\"] # api\r\n";
        let mut editor = PluginEditor::new(before, "a").unwrap();
        editor.add("read", "y").unwrap();
        assert_eq!(editor.remove("http", |entry| entry == "h").unwrap(), ["h"]);
        assert_eq!(
            editor.finish(),
            "# top\r\n[plugins.a]\r\nread = [\r\n  \"x\", # why\r\n  \"y\",\r\n]\r\nhttp = [] # api\r\n"
        );
    }
}
