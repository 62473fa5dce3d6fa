//! The project's part in the rule across calls: what its tools could bring into a conversation, and adding to `known`.

use toolcell_config::{FILE_NAME, edit};
use toolcell_core::{Error, Share, Standing, Tool, text};
use toolcell_policy::flow::{FlowApprovals, FlowRules};
use toolcell_policy::{Access, Config};
use toolcell_store::{Approvals, Markable, Marks};

use crate::entry::Entry;
use crate::host::Host;
use crate::plugin::LoadedPlugin;

/// What the calls of one tool could bring into a conversation.
pub struct Potential {
    tool: String,
    /// Whether it can return strangers' text even with nothing marked.
    exposes: bool,
    is_private: bool,
    /// The files, folders and state that it can read.
    places: Vec<Markable>,
}

impl Potential {
    pub fn of(tool: &Tool, entry: &Entry, rules: &FlowRules) -> Self {
        let authority = &entry.widest;
        let tops = authority.files.tops(Access::Read);
        let reads_outside = !(tops.is_empty() || rules.config.outside.is_empty());
        let state = (entry.plugin.as_deref()).filter(|_| authority.state.is_some());
        Self {
            tool: tool.name.clone(),
            exposes: reads_outside || entry.flow.may_return_outside(authority.is_open_world()),
            is_private: !entry.flow.is_sandboxed || authority.reaches_private_data(),
            places: (tops.into_iter().map(Markable::path))
                .chain(state.into_iter().flat_map(state_marks))
                .collect(),
        }
    }
}

/// The names under which the state of `plugin` can be marked. It keeps its marks when its project gains an `id`.
pub fn state_marks(plugin: &LoadedPlugin) -> impl Iterator<Item = Markable> {
    let owners = [&plugin.state.key.project]
        .into_iter()
        .chain(&plugin.state.former_project);
    owners.map(|owner| Markable::state(owner, &plugin.config.name))
}

/// The worst that calls of those of `tools` which `share` sees could have made of a conversation.
pub fn worst_standing(tools: &[Potential], share: Option<&Share>, marks: &Marks) -> Standing {
    let seen = || {
        tools
            .iter()
            .filter(|it| share.is_none_or(|share| share.sees(&it.tool)))
    };
    let exposing = seen().find(|it| it.exposes).or_else(|| {
        let found = marks.ask(|marks| {
            seen().find(|it| {
                it.places
                    .iter()
                    .any(|place| marks.has(place) || marks.has_below(place))
            })
        });
        found.unwrap_or_else(|_| seen().find(|it| !it.places.is_empty()))
    });
    Standing {
        exposed_by: exposing.map(|it| {
            format!(
                "its earlier calls are not known, and `{}` can return such text",
                it.tool
            )
            .into()
        }),
        is_private: seen().any(|it| it.is_private),
        is_unseen: true,
    }
}

/// A line for the table, and one for each plugin's labels, where `config` asks for more than is `in_force`.
pub(crate) fn warnings(in_force: &FlowApprovals, config: &Config) -> Vec<String> {
    let warning = |(plugin, lines): (Option<String>, Vec<String>)| {
        let asked = text::shorten(&lines.join("; "), 200).into_owned();
        let plugin = plugin.map(|name| format!(" {name}")).unwrap_or_default();
        format!(
            "`{asked}` would loosen the rule across calls, and waits for: toolcell policy:trust{plugin}"
        )
    };
    in_force.waiting(config).into_iter().map(warning).collect()
}

/// Makes the restrictions that `config` has now the ones that a person has to approve lifting.
pub fn keep_restrictions(stored: &mut Approvals, config: &Config) {
    stored.flow = stored.flow.in_force(config);
}

/// Adds `entries` to `known` in the project's file, and approves just those. It blocks.
pub fn add_known(host: &Host, entries: &[String]) -> Result<(), Error> {
    let (location, root) = (&host.location, &host.location.root);
    let _turn = Approvals::lock_for_editing(&host.home, root)?;
    let text = edit::with_known(&location.read_file()?, entries)?;
    toolcell_config::parse(FILE_NAME, &text)?;
    Approvals::update(&host.home, root, |stored| {
        stored.flow.table.known.extend_from_slice(entries)
    })?;
    location.write_file(&text)
}
