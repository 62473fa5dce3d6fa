//! How much of a project's `[flow]` table and labels is in force: nothing that is looser than what a person approved.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use toolcell_core::{Effect, Label, Returns};

use super::FlowConfig;
use crate::terms::denies_as_much;
use crate::{Config, PluginConfig};

/// All that a project says about the rule across calls. Approvals are stored in this form, and the default is what
/// holds where nothing is approved.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FlowApprovals {
    pub table: FlowConfig,
    /// By the plugin's name.
    pub labels: BTreeMap<String, PluginLabels>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PluginLabels {
    /// Another plugin under the same name does not inherit what was approved for this one.
    source: String,
    tools: BTreeMap<String, Label>,
}

/// The label that a tool of `plugin` has when it has none.
fn usual_label(plugin: &PluginConfig) -> Label {
    match plugin.source.is_server() {
        true => Label::default()
            .effect(Effect::Destroy)
            .returns(Returns::Outside),
        false => Label::default(),
    }
}

/// `label` with the defaults of a remote tool spelled out, so that two labels can be compared key by key.
fn spelled_out(label: &Label, plugin: &PluginConfig) -> Label {
    let (mut label, usual) = (label.clone(), usual_label(plugin));
    let implied = usual.effect.map(|usual| {
        if label.sends_to.is_empty() {
            usual
        } else {
            Effect::Write
        }
    });
    label.effect = label.effect.or(implied);
    label.returns = label.returns.or(usual.returns);
    label
}

/// `asked`, with each key that is looser than in `approved` as it is there.
fn label_within(asked: &Label, approved: &Label) -> Label {
    // With no key a sandboxed tool is judged by what it does, which lies between the key's loose values and its strict one.
    let effect_rank = |label: &Label| {
        (
            label.effect.unwrap_or(Effect::Write),
            label.effect.is_none(),
        )
    };
    let returns_rank = |label: &Label| {
        label
            .returns
            .map_or(1, |it| if it == Returns::Own { 0 } else { 2 })
    };
    let mut label = asked.clone();
    if effect_rank(asked) < effect_rank(approved) {
        label.effect = approved.effect;
    }
    if returns_rank(asked) < returns_rank(approved) {
        label.returns = approved.returns;
    }
    let dropped = approved
        .sends_to
        .iter()
        .filter(|it| !asked.sends_to.contains(it));
    label.sends_to.extend(dropped.cloned());
    label
}

fn table_within(asked: &FlowConfig, approved: &FlowConfig) -> FlowConfig {
    let is_approved = HashSet::<_>::from_iter(&approved.known);
    let mut outside = asked.outside.clone();
    if !denies_as_much(&asked.outside, &approved.outside) {
        outside.retain(|it| !it.starts_with('!') && !approved.outside.contains(it));
        outside.splice(..0, approved.outside.iter().cloned());
    }
    FlowConfig {
        mode: asked.mode.max(approved.mode),
        known: (asked
            .known
            .iter()
            .filter(|it| is_approved.contains(it))
            .cloned())
        .collect(),
        grants_vouch: asked.grants_vouch && approved.grants_vouch,
        outside,
    }
}

impl PluginLabels {
    /// None if the plugin has no label.
    fn new(plugin: &PluginConfig, tools: BTreeMap<String, Label>) -> Option<(String, Self)> {
        let source = plugin.source.to_string();
        (!tools.is_empty()).then(|| (plugin.name.clone(), Self { source, tools }))
    }

    fn asked_by(plugin: &PluginConfig) -> Option<(String, Self)> {
        let labelled = plugin.tools.iter().filter(|tool| !tool.label.is_empty());
        let tools = labelled.map(|tool| (tool.name.clone(), spelled_out(&tool.label, plugin)));
        Self::new(plugin, tools.collect())
    }
}

impl FlowApprovals {
    /// All that `config` asks for.
    pub fn asked_by(config: &Config) -> Self {
        Self {
            table: config.flow.clone(),
            labels: config
                .plugins
                .iter()
                .filter_map(PluginLabels::asked_by)
                .collect(),
        }
    }

    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    fn of(&self, plugin: &PluginConfig) -> Option<&BTreeMap<String, Label>> {
        let labels = self.labels.get(&plugin.name)?;
        (labels.source == plugin.source.to_string()).then_some(&labels.tools)
    }

    pub fn label(&self, plugin: &PluginConfig, tool: &str) -> Option<&Label> {
        self.of(plugin)?.get(tool)
    }

    /// What is in force for `config`, if this is what was approved.
    pub fn in_force(&self, config: &Config) -> Self {
        let asked = Self::asked_by(config);
        let labels = config.plugins.iter().filter_map(|plugin| {
            let usual = usual_label(plugin);
            let named = asked.of(plugin).into_iter().chain(self.of(plugin));
            let within = |tool: &String| {
                let asked = asked.label(plugin, tool);
                let approved = self.label(plugin, tool).unwrap_or(&usual);
                let label = label_within(asked.unwrap_or(&usual), approved);
                (label != usual || asked == Some(&label)).then(|| (tool.clone(), label))
            };
            PluginLabels::new(
                plugin,
                named.flat_map(BTreeMap::keys).filter_map(within).collect(),
            )
        });
        Self {
            table: table_within(&config.flow, &self.table),
            labels: labels.collect(),
        }
    }

    /// Takes in the table of `asked` or, given a `plugin`, its labels.
    pub fn approve(&mut self, asked: &Self, plugin: Option<&str>) {
        let Some(plugin) = plugin else {
            self.table = asked.table.clone();
            return;
        };
        self.labels.remove(plugin);
        let labels = asked.labels.get_key_value(plugin);
        self.labels
            .extend(labels.map(|(name, it)| (name.clone(), it.clone())));
    }

    /// What of `config` waits while this is in force: the lines for the table, and then those for each plugin's labels.
    pub fn waiting(&self, config: &Config) -> Vec<(Option<String>, Vec<String>)> {
        let asked = Self::asked_by(config);
        let (table, in_force) = (&asked.table, &self.table);
        let is_known = HashSet::<_>::from_iter(&in_force.known);
        let keys = [
            (table.mode != in_force.mode).then(|| format!("flow.mode = \"{}\"", table.mode)),
            (table.grants_vouch != in_force.grants_vouch)
                .then(|| "flow.grants-vouch = true".into()),
            (table.outside != in_force.outside).then(|| {
                format!(
                    "flow.outside = {:?}, in place of {:?}",
                    table.outside, in_force.outside
                )
            }),
        ];
        let unknown = table.known.iter().filter(|it| !is_known.contains(it));
        let lines = keys
            .into_iter()
            .flatten()
            .chain(unknown.map(|it| format!("flow.known {it}")));
        let mut waiting = vec![(None, Vec::from_iter(lines))];
        for plugin in &config.plugins {
            let named = asked.of(plugin).into_iter().chain(self.of(plugin));
            let line = |tool: &String| match asked.label(plugin, tool) {
                label if label == self.label(plugin, tool) => None,
                Some(label) => Some(format!("label {tool}: {label}")),
                None => Some(format!("label {tool}: none any more")),
            };
            let tools = BTreeSet::from_iter(named.flat_map(BTreeMap::keys));
            waiting.push((
                Some(plugin.name.clone()),
                tools.into_iter().filter_map(line).collect(),
            ));
        }
        waiting.retain(|(_, lines)| !lines.is_empty());
        waiting
    }
}
