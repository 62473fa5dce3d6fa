//! Takes stock of a conversation as a call arrives, and says what about that call a person has to approve beforehand.

use std::sync::Arc;

use serde_json::Value;
use toolcell_core::{Fact, Flow, Standing, Tool};
use toolcell_policy::Authority;
use toolcell_policy::flow::{Concern, FileChanges, Mode};
use toolcell_project::Entry;
use toolcell_project::flow::{Potential, state_marks, worst_standing};

use crate::context::Context;
use crate::watch::Watch;

/// None if the rule is off, or the tool gives it nothing to watch.
pub fn arrive(
    cx: &Context<'_>,
    tool: &Tool,
    entry: &Entry,
    authority: &Arc<Authority>,
) -> Option<Arc<Watch>> {
    if entry.reaches_nothing && !entry.flow.labelled {
        return None;
    }
    if cx.snapshot.flow.config.mode == Mode::Off {
        // The rule may be turned on while the conversation lasts.
        cx.call.flow.iter().for_each(|it| _ = it.note(Fact::Unseen));
        return None;
    }
    let (host, outer) = (
        &cx.project.host,
        cx.parent.and_then(|parent| parent.watch.as_ref()),
    );
    let flow = match (outer, &cx.call.flow) {
        (Some(outer), _) => outer.flow.clone(),
        (None, given) => given.clone().unwrap_or_default(),
    };
    if outer.is_none() {
        begin(cx, &flow);
    }
    let state = cx.plugin.filter(|_| authority.state.is_some());
    Some(Arc::new(Watch {
        arrival: standing(cx, tool, entry, &flow),
        flow,
        tool: tool.name.clone(),
        judged: entry.flow.clone(),
        rules: cx.snapshot.flow.clone(),
        authority: authority.clone(),
        marks: host.marks.clone(),
        clearings: host.clearings.clone(),
        state: state.into_iter().flat_map(state_marks).collect(),
        carried: outer.map(|outer| outer.carried.clone()).unwrap_or_default(),
        so_far: Default::default(),
    }))
}

/// Brings the conversation up to date with what has happened outside its calls.
fn begin(cx: &Context<'_>, flow: &Flow) {
    let host = &cx.project.host;
    if cx.snapshot.has_outside_source || host.options.exposed || flow.is_exposed() {
        flow.catch_up(|| host.clearings.latest());
    }
    if host.options.exposed {
        flow.expose();
    }
    // A server's client has many conversations, which cannot be told apart.
    if cx.call.share.is_some() && cx.call.flow.is_none() {
        flow.note(Fact::Unseen);
    }
}

fn standing(cx: &Context<'_>, tool: &Tool, entry: &Entry, flow: &Flow) -> Standing {
    let mut standing = flow.standing();
    let only_reads_here =
        entry.flow.is_sandboxed && !entry.flow.labelled && tool.read_only && !tool.open_world;
    if standing.is_unseen && !only_reads_here {
        let worst = worst_standing(
            cx.snapshot.potentials(),
            cx.call.share.as_deref(),
            &cx.project.host.marks,
        );
        standing.exposed_by = standing.exposed_by.or(worst.exposed_by);
        standing.is_private |= worst.is_private;
    }
    standing
}

impl Watch {
    /// What a person has to approve before the tool runs.
    pub fn concerns(&self, arguments: &Value) -> Vec<Concern> {
        if self.arrival.exposed_by.is_none() {
            return Vec::new();
        }
        let authority = &self.authority;
        let judge = self.judge(!self.judged.is_sandboxed || authority.reaches_private_data());
        let mut concerns = judge.arguments(arguments);
        // A direct write leaves no diff to show afterwards.
        if authority.writes_directly() {
            concerns.extend(judge.changes(FileChanges::CanBeUndone));
        }
        concerns
    }
}

/// A result that was kept under an idempotency key may come from another conversation, so it is taken to hold the
/// worst that its tool, or any that this calls, could have returned.
pub fn expose_for_replay(cx: &Context<'_>, tool: &Tool, watch: &Watch) {
    let snapshot = cx.snapshot;
    let of = |tool: &Tool| {
        Some(Potential::of(
            tool,
            snapshot.entry(&tool.name)?,
            &snapshot.flow,
        ))
    };
    let reached = snapshot.reached_by(&tool.name).into_iter().chain([tool]);
    let worst = worst_standing(&Vec::from_iter(reached.filter_map(of)), None, &watch.marks);
    if worst.exposed_by.is_some() {
        watch.expose(|| "gave a kept result again, which may hold such text".into());
    }
    if worst.is_private {
        watch.note_private();
    }
}
