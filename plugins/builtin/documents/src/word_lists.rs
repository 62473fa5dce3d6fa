//! Numbers a Word file's lists. The numbers are not in its text, and yet the text refers to them.

use std::collections::HashMap;

use roxmltree::Node;

use crate::archive::{attribute, property};

const LEVELS: usize = 9;

#[derive(Clone, Default)]
struct Level {
    /// Such as `decimal`, `lowerRoman` or `bullet`.
    format: String,
    /// Such as `%1.%2)`, in which `%1` is the number of the first level.
    pattern: String,
    start: u32,
    /// The number of its last item, unless the level starts anew with the next.
    count: Option<u32>,
}

#[derive(Default)]
pub struct Lists {
    /// By the id of their definition. Several lists may share one, and then go on from each other.
    levels: HashMap<String, [Level; LEVELS]>,
    /// Each list's definition, and the levels that it starts anew at a number of its own.
    lists: HashMap<String, (String, Vec<(usize, u32)>)>,
}

fn depth_of(node: Node<'_, '_>) -> Option<usize> {
    attribute(node, "ilvl")?
        .parse()
        .ok()
        .filter(|depth| *depth < LEVELS)
}

impl Lists {
    pub fn read(numbering: Node<'_, '_>) -> Self {
        let mut lists = Self::default();
        for node in numbering.children() {
            if let Some(id) = attribute(node, "abstractNumId") {
                let levels = lists.levels.entry(id.into()).or_default();
                for (depth, level) in node
                    .children()
                    .filter_map(|level| Some((depth_of(level)?, level)))
                {
                    levels[depth] = Level {
                        format: property(level, &["numFmt"]).unwrap_or("decimal").into(),
                        pattern: property(level, &["lvlText"])
                            .unwrap_or_default()
                            .chars()
                            .take(100)
                            .collect(),
                        start: property(level, &["start"])
                            .and_then(|it| it.parse().ok())
                            .unwrap_or(0),
                        count: None,
                    };
                }
            } else if let (Some(id), Some(definition)) =
                (attribute(node, "numId"), property(node, &["abstractNumId"]))
            {
                let restart = |level| {
                    Some((
                        depth_of(level)?,
                        property(level, &["startOverride"])?.parse().ok()?,
                    ))
                };
                lists.lists.insert(
                    id.into(),
                    (
                        definition.into(),
                        node.children().filter_map(restart).collect(),
                    ),
                );
            }
        }
        lists
    }

    /// What stands before the next item of the list, such as `-` or `2.1`.
    pub fn next_marker(&mut self, list: &str, depth: usize) -> Option<String> {
        let (definition, restarts) = self.lists.get_mut(list)?;
        let levels = self.levels.get_mut(definition)?;
        let restart = restarts
            .iter()
            .position(|(at, _)| *at == depth)
            .map(|at| restarts.remove(at).1);
        let level = levels.get_mut(depth)?;
        level.count = restart.or(Some(
            level
                .count
                .map_or(level.start, |count| count.saturating_add(1)),
        ));
        let mut marker = match &*level.format {
            "bullet" => "-".to_owned(),
            _ => level.pattern.clone(),
        };
        // A level that is passed over has had its first item.
        (levels[..depth].iter_mut()).for_each(|above| _ = above.count.get_or_insert(above.start));
        levels[depth + 1..]
            .iter_mut()
            .for_each(|deeper| deeper.count = None);
        for (at, level) in levels.iter().enumerate() {
            marker = marker.replace(
                &format!("%{}", at + 1),
                &written(level.count.unwrap_or(level.start), &level.format),
            );
        }
        Some(marker).filter(|marker| !marker.is_empty())
    }
}

fn written(number: u32, format: &str) -> String {
    let letters = || {
        char::from(b'a' + ((number - 1) % 26) as u8)
            .to_string()
            .repeat(number.div_ceil(26) as usize)
    };
    match (format, number) {
        ("none", _) => String::new(),
        ("decimalZero", _) => format!("{number:02}"),
        ("lowerLetter", 1..4000) => letters(),
        ("upperLetter", 1..4000) => letters().to_uppercase(),
        ("lowerRoman", 1..4000) => roman(number as usize),
        ("upperRoman", 1..4000) => roman(number as usize).to_uppercase(),
        _ => number.to_string(),
    }
}

fn roman(number: usize) -> String {
    let digit = |value: usize, [one, five, ten]: [&str; 3]| match value % 10 {
        9 => format!("{one}{ten}"),
        4 => format!("{one}{five}"),
        value => five.repeat(value / 5) + &one.repeat(value % 5),
    };
    "m".repeat(number / 1000)
        + &digit(number / 100, ["c", "d", "m"])
        + &digit(number / 10, ["x", "l", "c"])
        + &digit(number, ["i", "v", "x"])
}
