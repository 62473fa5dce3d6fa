//! Says how the rule across calls judges a tool.

use serde::Serialize;
use toolcell_core::{Effect, Returns};
use toolcell_policy::flow::{FlowConfig, ToolFlow};
use toolcell_project::Entry;

/// The `[flow]` table as it is in force.
#[derive(Serialize)]
pub struct FlowOverview {
    pub mode: String,
    pub known: Vec<String>,
    pub grants_vouch: bool,
    pub outside: Vec<String>,
    /// The remote tools that have no label in force.
    pub unlabelled: Vec<String>,
}

impl FlowOverview {
    pub(super) fn new(
        FlowConfig {
            mode,
            known,
            grants_vouch,
            outside,
        }: FlowConfig,
        unlabelled: Vec<String>,
    ) -> Self {
        Self {
            mode: mode.to_string(),
            known,
            grants_vouch,
            outside,
            unlabelled,
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Judgement {
    #[serde(flatten)]
    pub tool: ToolFlow,
    /// The same for a person.
    pub summary: String,
}

pub(super) fn judgement(Entry { flow, widest, .. }: &Entry) -> Judgement {
    let rules = widest.http.reach();
    let effect = match flow.effect {
        Effect::Read => "reads",
        Effect::Write => "writes",
        _ => "destroys",
    };
    let mut parts = vec![match flow.is_sandboxed {
        false => effect.to_owned(),
        true if rules.iter().all(|rule| rule.is_read_only()) => "by what each call does".to_owned(),
        true => format!("by what each call does; a request other than GET or HEAD {effect}"),
    }];
    parts.extend(
        (!flow.sends_to.is_empty()).then(|| format!("sends to {}", flow.sends_to.join(", "))),
    );
    parts.extend(
        widest
            .writes_directly()
            .then(|| "its direct writes cannot be undone".into()),
    );
    parts.extend(match flow.returns {
        Some(Returns::Own) => Some("returns only your own text".into()),
        Some(_) => Some("returns strangers' text".into()),
        None => (!rules.is_empty()).then(|| "a response is strangers' text".into()),
    });
    Judgement {
        tool: ToolFlow::clone(flow),
        summary: parts.join("; "),
    }
}
