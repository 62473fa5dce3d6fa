//! How one tool is judged: its label, with the defaults for its kind filled in.

use serde::Serialize;
use serde_json::Value;
use toolcell_core::{Effect, Error, Label, Returns, Sandbox, Tool, text};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ToolFlow {
    /// What a call does or, for a sandboxed tool, what its requests other than GET and HEAD do.
    pub effect: Effect,
    pub sends_to: Vec<String>,
    /// None for a sandboxed tool whose call returns strangers' text exactly if it gets an HTTP response.
    pub returns: Option<Returns>,
    pub labelled: bool,
    /// Whether the host sees all that the tool reads and sends.
    #[serde(skip)]
    pub is_sandboxed: bool,
    /// Whether the sandbox lets the tool change nothing.
    #[serde(skip)]
    pub is_read_only: bool,
}

impl Default for ToolFlow {
    fn default() -> Self {
        Self {
            effect: Effect::Destroy,
            sends_to: Vec::new(),
            returns: Some(Returns::Outside),
            labelled: false,
            is_sandboxed: false,
            is_read_only: false,
        }
    }
}

impl ToolFlow {
    /// `declared` is what the plugin says of the tool. Nothing backs that, so it can only make the judgement stricter.
    pub fn new(
        tool: &Tool,
        is_sandboxed: bool,
        declared: Option<Effect>,
        label: Option<&Label>,
    ) -> Self {
        let Label {
            effect,
            sends_to,
            returns,
            ..
        } = label.cloned().unwrap_or_default();
        let implied = (!sends_to.is_empty()).then_some(Effect::Write);
        let (usual_effect, usual_returns) = if is_sandboxed {
            (declared.unwrap_or(Effect::Write).max(Effect::Write), None)
        } else if tool.sandbox == Sandbox::Remote {
            (implied.unwrap_or(Effect::Destroy), Some(Returns::Outside))
        } else if tool.read_only {
            (implied.unwrap_or(Effect::Read), Some(Returns::Own))
        } else {
            (Effect::Write, Some(Returns::Own))
        };
        Self {
            effect: effect.unwrap_or(usual_effect),
            sends_to,
            returns: returns.or(usual_returns),
            labelled: label.is_some(),
            is_sandboxed,
            is_read_only: is_sandboxed && tool.read_only,
        }
    }

    /// Whether a call can return strangers' text, leaving files and state aside.
    pub fn may_return_outside(&self, reaches_hosts: bool) -> bool {
        self.returns
            .map_or(reaches_hosts, |it| it == Returns::Outside)
    }

    /// The effect by which a call's arguments are judged.
    pub fn effect_of_call(&self) -> Effect {
        self.effect_of_request(self.is_read_only && self.sends_to.is_empty())
    }

    /// The effect of a request. `is_plain` says that it is a GET or a HEAD with no body.
    pub fn effect_of_request(&self, is_plain: bool) -> Effect {
        if is_plain { Effect::Read } else { self.effect }
    }
}

/// Refuses a name in `sends-to` that is no argument, since the real one would then go unchecked.
pub fn check_sends_to(label: &Label, input_schema: &Value) -> Result<(), Error> {
    let properties = input_schema["properties"].as_object();
    let known = || properties.into_iter().flatten().map(|(name, _)| &**name);
    match (label.sends_to.iter()).find(|name| !known().any(|known| known == *name)) {
        None => Ok(()),
        Some(unknown) => Err(Error::new(format!(
            "`sends-to` names `{unknown}`, which is not an argument; {}",
            match known().next() {
                Some(_) => text::suggestion(unknown, known()),
                None => "it has no arguments".to_owned(),
            }
        ))),
    }
}
