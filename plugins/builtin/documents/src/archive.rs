//! The ZIP archive that a Word file or a spreadsheet is. One that would swell is refused before any of it is unpacked.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use toolcell_sdk::prelude::*;
use zip::ZipArchive;
use zip::result::ZipError;

/// The most XML in one archive. A spreadsheet's is read as a stream.
const MAX_XML_BYTES: u64 = 256 << 20;
/// The most in a part that is loaded whole, which takes several times its size.
const MAX_PART_BYTES: u64 = 24 << 20;

pub struct Archive(ZipArchive<BufReader<File>>);

impl Archive {
    pub fn open(path: &Path) -> Result<Self> {
        let mut archive =
            ZipArchive::new(BufReader::new(File::open(path)?)).context("it is damaged")?;
        let mut size = 0u64;
        for at in 0..archive.len() {
            let part = archive.by_index_raw(at).context("it is damaged")?;
            if !part.name_raw().windows(7).any(|name| name == b"/media/") {
                size = size.saturating_add(part.size());
            }
        }
        if size > MAX_XML_BYTES {
            bail!("it would unpack to {size} bytes, and the limit is {MAX_XML_BYTES}");
        }
        Ok(Self(archive))
    }

    /// The text of a part, or None if there is no such part.
    pub fn part(&mut self, name: &str) -> Result<Option<String>> {
        let part = match self.0.by_name(name) {
            Err(ZipError::FileNotFound) => return Ok(None),
            found => found.context("it is damaged")?,
        };
        // The size that a part claims may be false.
        let mut bytes = Vec::new();
        if part
            .take(MAX_PART_BYTES + 1)
            .read_to_end(&mut bytes)
            .context("it is damaged")? as u64
            > MAX_PART_BYTES
        {
            bail!("its part {name} would unpack to more than the limit of {MAX_PART_BYTES} bytes");
        }
        String::from_utf8(bytes)
            .map(Some)
            .with_context(|| format!("its part {name} is not UTF-8"))
    }

    /// What the part `name` refers to. For the archive itself, the name is empty.
    pub fn relations(&mut self, name: &str) -> Result<Vec<Relation>> {
        let (folder, file) = name.split_at(name.rfind('/').map_or(0, |slash| slash + 1));
        let Some(xml) = self.part(&format!("{folder}_rels/{file}.rels"))? else {
            return Ok(Vec::new());
        };
        let document = parse(&xml)?;
        let relations = document.descendants().filter_map(|node| {
            let target = node.attribute("Target")?;
            Some(Relation {
                id: node.attribute("Id")?.into(),
                kind: node.attribute("Type")?.rsplit('/').next()?.into(),
                target: match target.strip_prefix('/') {
                    _ if node.attribute("TargetMode") == Some("External") => target.into(),
                    Some(from_top) => from_top.into(),
                    None => format!("{folder}{target}"),
                },
            })
        });
        Ok(relations.collect())
    }

    /// The name of the part that holds the document, or an empty one if this is some other archive.
    pub fn main_part(&mut self) -> Result<String> {
        let main = self
            .relations("")?
            .into_iter()
            .find(|it| it.kind == "officeDocument");
        Ok(main.map(|main| main.target).unwrap_or_default())
    }
}

pub struct Relation {
    pub id: String,
    /// Such as `styles`, `footnotes` or `hyperlink`.
    pub kind: String,
    /// A part's name, or a URL.
    pub target: String,
}

/// It takes no document type, so no entity can swell the text or name a file.
pub fn parse(xml: &str) -> Result<roxmltree::Document<'_>> {
    roxmltree::Document::parse(xml).context("it is damaged")
}

/// The first child with this name, in any namespace.
pub fn child<'a, 'b>(node: roxmltree::Node<'a, 'b>, name: &str) -> Option<roxmltree::Node<'a, 'b>> {
    node.children()
        .find(|child| child.tag_name().name() == name)
}

pub fn attribute<'a>(node: roxmltree::Node<'a, '_>, name: &str) -> Option<&'a str> {
    node.attributes()
        .find(|it| it.name() == name)
        .map(|it| it.value())
}

/// The `val` of the element that these names lead to, which is how Word writes a property.
pub fn property<'a>(node: roxmltree::Node<'a, '_>, names: &[&str]) -> Option<&'a str> {
    attribute(
        names
            .iter()
            .try_fold(node, |node, name| child(node, name))?,
        "val",
    )
}
