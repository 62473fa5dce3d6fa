//! Which tools can, alone or together, both read files and reach a host.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use serde::Serialize;
use toolcell_policy::Access;

/// What matters here of one tool's authority.
#[derive(Debug, Default)]
pub(super) struct Holder<'a> {
    pub tool: &'a str,
    pub plugin: &'a str,
    /// The paths that the tool can read, which include those in `write`.
    pub read: Vec<&'a Path>,
    pub write: Vec<&'a Path>,
    pub state: Option<Access>,
    pub sends: bool,
    pub wildcard: bool,
}

/// Tools that count as one, and could send files to a host.
#[derive(Debug, Serialize)]
pub struct Exposure {
    pub tools: Vec<String>,
    pub readers: Vec<String>,
    pub senders: Vec<String>,
    /// Whether a sender has a rule that names no single host.
    pub wildcard: bool,
    /// Enough links to connect all the tools, which may share more.
    pub links: Vec<Link>,
}

#[derive(Debug, Serialize)]
pub struct Link {
    /// The kind of link: `state` or `path`.
    pub through: &'static str,
    /// The plugin whose state it is, or the real path.
    pub name: String,
    pub tools: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Channel<'a> {
    State(&'a str),
    Path(&'a Path),
}

/// The tools that hold one channel.
#[derive(Default)]
struct Users {
    readers: Vec<usize>,
    /// Any one of the writers, which are all readers too.
    writer: Option<usize>,
}

/// Disjoint sets of tools, and the channels that joined them.
struct Groups<'a> {
    parents: Vec<usize>,
    links: BTreeMap<Channel<'a>, BTreeSet<usize>>,
}

impl<'a> Groups<'a> {
    fn leader(&mut self, mut tool: usize) -> usize {
        while self.parents[tool] != tool {
            self.parents[tool] = self.parents[self.parents[tool]];
            tool = self.parents[tool];
        }
        tool
    }

    fn join(&mut self, writer: usize, reader: usize, channel: Channel<'a>) {
        let one = self.leader(writer);
        let other = self.leader(reader);
        if one != other {
            self.parents[one.max(other)] = one.min(other);
            self.links
                .entry(channel)
                .or_default()
                .extend([writer, reader]);
        }
    }
}

fn group<'a>(holders: &[Holder<'a>]) -> Groups<'a> {
    let mut channels = BTreeMap::<Channel<'a>, Users>::new();
    for (tool, holder) in holders.iter().enumerate() {
        let state =
            |access| (holder.state >= Some(access)).then_some(Channel::State(holder.plugin));
        for channel in holder
            .read
            .iter()
            .copied()
            .map(Channel::Path)
            .chain(state(Access::Read))
        {
            channels.entry(channel).or_default().readers.push(tool);
        }
        for channel in holder
            .write
            .iter()
            .copied()
            .map(Channel::Path)
            .chain(state(Access::Write))
        {
            channels
                .entry(channel)
                .or_default()
                .writer
                .get_or_insert(tool);
        }
    }

    let mut groups = Groups {
        parents: (0..holders.len()).collect(),
        links: BTreeMap::new(),
    };
    let mut joined = HashSet::new();
    let numbered: BTreeMap<_, _> = channels
        .iter()
        .enumerate()
        .map(|(number, (key, users))| (*key, (number, users)))
        .collect();
    for (&channel, &inner) in &numbered {
        // Two paths overlap only if one is an ancestor of the other, so no pair of tools is ever compared.
        let around = match channel {
            Channel::Path(path) => path.ancestors().map(Channel::Path).collect(),
            Channel::State(_) => vec![channel],
        };
        for &outer in around.iter().filter_map(|outer| numbered.get(outer)) {
            for ((_, written), (number, read)) in [(outer, inner), (inner, outer)] {
                let Some(writer) = written.writer else {
                    continue;
                };
                // Once a channel's readers are one group, any of them stands for all.
                let count = if joined.insert(number) {
                    read.readers.len()
                } else {
                    1
                };
                read.readers
                    .iter()
                    .take(count)
                    .for_each(|reader| groups.join(writer, *reader, channel));
            }
        }
    }
    groups
}

pub(super) fn find(holders: &[Holder<'_>]) -> Vec<Exposure> {
    let mut groups = group(holders);
    let mut members = BTreeMap::<usize, (Vec<&Holder<'_>>, Vec<Link>)>::new();
    for (tool, holder) in holders.iter().enumerate() {
        members
            .entry(groups.leader(tool))
            .or_default()
            .0
            .push(holder);
    }
    for (channel, tools) in std::mem::take(&mut groups.links) {
        let Some(&first) = tools.first() else {
            continue;
        };
        let (through, name) = match channel {
            Channel::State(plugin) => ("state", plugin.to_owned()),
            Channel::Path(path) => ("path", path.display().to_string()),
        };
        let tools = tools
            .iter()
            .map(|tool| holders[*tool].tool.to_owned())
            .collect();
        members
            .entry(groups.leader(first))
            .or_default()
            .1
            .push(Link {
                through,
                name,
                tools,
            });
    }
    let exposures = members.into_values().map(|(holders, links)| {
        let names = |wanted: fn(&Holder<'_>) -> bool| {
            holders
                .iter()
                .filter(|holder| wanted(holder))
                .map(|holder| holder.tool.to_owned())
                .collect()
        };
        Exposure {
            tools: names(|_| true),
            readers: names(|holder| !holder.read.is_empty()),
            senders: names(|holder| holder.sends),
            wildcard: holders.iter().any(|holder| holder.wildcard),
            links,
        }
    });
    exposures
        .filter(|found| !found.readers.is_empty() && !found.senders.is_empty())
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn holder() -> impl Strategy<Value = Holder<'static>> {
        let paths = |most| {
            let all = ["/a", "/a/b", "/a/b/c", "/a/d", "/ab", "/e", "/e/f", "/g"].map(Path::new);
            prop::collection::vec(prop::sample::select(all.to_vec()), 0..=most)
        };
        let state = prop::sample::select(vec![None, None, Some(Access::Read), Some(Access::Write)]);
        (
            paths(2),
            paths(1),
            state,
            prop::sample::select(vec!["p", "q", "r"]),
        )
            .prop_map(|(read, write, state, plugin)| Holder {
                read: [read, write.clone()].concat(),
                write,
                state,
                plugin,
                ..Holder::default()
            })
    }

    fn passes(from: &Holder<'_>, to: &Holder<'_>) -> bool {
        from.write.iter().any(|ours| {
            to.read
                .iter()
                .any(|theirs| ours.starts_with(theirs) || theirs.starts_with(ours))
        }) || (from.plugin == to.plugin && from.state == Some(Access::Write) && to.state.is_some())
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn groups_are_those_that_comparing_every_pair_finds(holders in prop::collection::vec(holder(), 1..7)) {
            let mut expected: Vec<usize> = (0..holders.len()).collect();
            for (one, from) in holders.iter().enumerate() {
                for (other, _) in holders.iter().enumerate().filter(|(_, to)| passes(from, to)) {
                    let low = expected[one].min(expected[other]);
                    let high = expected[one].max(expected[other]);
                    expected.iter_mut().filter(|leader| **leader == high).for_each(|leader| *leader = low);
                }
            }
            let mut groups = group(&holders);
            prop_assert_eq!((0..holders.len()).map(|tool| groups.leader(tool)).collect::<Vec<_>>(), expected);
        }
    }
}
