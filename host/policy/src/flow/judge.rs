//! The rule itself: what about a call a person has to approve.

use std::collections::HashSet;

use serde_json::Value;
use toolcell_core::{Effect, Fact, Flow, Standing};
use url::Url;

use super::words::{folded, looks_like_host, plain_url, words};
use super::{Destination, FlowRules, Mode, ToolFlow};
use crate::HttpRule;

/// One reason to ask a person.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Concern {
    SendsTo(Destination),
    /// A remote tool, or a request, whose effect is `destroy`.
    Destroys,
    /// It replaces or removes files, and that cannot be undone. A direct write names the first of them.
    LosesFiles(Option<String>),
    /// In `strict`, it changes something and names no destination.
    Changes,
}

/// What a call does to files and state.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileChanges {
    CanBeUndone,
    LoseFiles,
}

/// Judges one call.
pub struct Judge<'a> {
    pub rules: &'a FlowRules,
    pub tool: &'a ToolFlow,
    /// The conversation, for what its prompts and its earlier reads vouch for.
    pub flow: &'a Flow,
    /// Its exposure when the call arrived, and whether it is private with this call included.
    pub standing: Standing,
}

impl Judge<'_> {
    fn is_watchful(&self) -> bool {
        self.standing.exposed_by.is_some() && self.rules.config.mode != Mode::Off
    }

    /// With nothing private to carry, a read can go anywhere.
    fn is_free(&self, effect: Effect) -> bool {
        !self.is_watchful() || (effect == Effect::Read && !self.standing.is_private)
    }

    /// What has to be approved before the call runs.
    pub fn arguments(&self, arguments: &Value) -> Vec<Concern> {
        let ToolFlow {
            sends_to,
            labelled,
            is_sandboxed,
            ..
        } = self.tool;
        let effect = self.tool.effect_of_call();
        if self.is_free(effect) || (*is_sandboxed && !labelled) {
            return Vec::new();
        }
        let is_read = effect == Effect::Read;
        // What is sent to people is shown by programs that make a link of any name with a dot.
        let is_link = |word: &&str| {
            word.contains("://") || (!is_read && !sends_to.is_empty() && looks_like_host(word))
        };
        let (mut unvouched, mut seen, mut has_destination) = (Vec::new(), HashSet::new(), false);
        let mut check = |value: &str, is_link: bool| {
            let only_reads = is_read || is_link;
            if seen.insert((value.to_owned(), only_reads)) && !self.vouches_for(value, only_reads) {
                unvouched.push(Concern::SendsTo(Destination::of_value(
                    value, only_reads, is_link,
                )));
            }
        };
        for (name, argument) in arguments.as_object().into_iter().flatten() {
            let names_destinations = sends_to.contains(name);
            each_text(argument, &mut |text, is_key| {
                if names_destinations && !is_key && !text.is_empty() {
                    has_destination = true;
                    check(text, false);
                } else if names_destinations {
                    // In `{"a@example.com": "write"}` the key is the destination, and in `{"email": …}` it is not.
                    let is_address = text.contains(['@', ':']) || looks_like_host(text);
                    if is_address {
                        check(text, false);
                    }
                } else {
                    words(text)
                        .filter(is_link)
                        .for_each(|link| check(link, true));
                }
            });
        }
        // The host sees a sandboxed tool's requests, and judges their effect then.
        let of_effect = match effect {
            _ if *is_sandboxed => None,
            Effect::Read => None,
            Effect::Write => (self.is_strict() && !has_destination).then_some(Concern::Changes),
            _ => Some(Concern::Destroys),
        };
        unvouched.extend(of_effect);
        unvouched
    }

    /// The URLs that a call with these arguments reads, for a tool whose requests the host does not see.
    pub fn urls_read(&self, arguments: &Value) -> Vec<Url> {
        let mut urls = Vec::new();
        if self.tool.effect == Effect::Read {
            let destinations = self.tool.sends_to.iter().map(|name| &arguments[name]);
            let as_url = |text: &str| {
                plain_url(text).filter(|_| text.contains("://") || looks_like_host(text))
            };
            destinations.for_each(|it| each_text(it, &mut |text, _| urls.extend(as_url(text))));
        }
        urls
    }

    /// What has to be approved before a request is sent. `granted` are the approved `http` rules of the tool's plugin,
    /// and `is_plain` says that the request is a GET or a HEAD with no body.
    pub fn request(
        &self,
        method: &str,
        url: &Url,
        is_plain: bool,
        granted: &[HttpRule],
    ) -> Vec<Concern> {
        let effect = self.tool.effect_of_request(is_plain);
        if self.is_free(effect) {
            return Vec::new();
        }
        let is_granted_by_name = |rule: &HttpRule| rule.names_host() && rule.matches(method, url);
        // A body can carry anything, so only a plain request can be the same read again.
        let is_vouched = (self.rules.config.grants_vouch && granted.iter().any(is_granted_by_name))
            || self.rules.known.has_url(method, url)
            || (is_plain && self.may_read(url));
        let destination = (!is_vouched)
            .then(|| Concern::SendsTo(Destination::of_url(url, is_plain && method == "GET")));
        let destroys = (effect > Effect::Write).then_some(Concern::Destroys);
        destination.into_iter().chain(destroys).collect()
    }

    /// What has to be approved before files or state are changed.
    pub fn changes(&self, changes: FileChanges) -> Option<Concern> {
        match changes {
            _ if !self.is_watchful() => None,
            FileChanges::LoseFiles => Some(Concern::LosesFiles(None)),
            FileChanges::CanBeUndone => self.is_strict().then_some(Concern::Changes),
        }
    }

    fn is_strict(&self) -> bool {
        self.rules.config.mode == Mode::Strict
    }

    fn prompt_has(&self, fact: &Fact) -> bool {
        self.flow.has(fact) && !self.flow.has(&Fact::Distrusted)
    }

    fn may_read(&self, url: &Url) -> bool {
        self.flow.has(&Fact::Read(url.to_string()))
            || self.prompt_has(&Fact::Linked(url.to_string()))
    }

    fn vouches_for(&self, value: &str, only_reads: bool) -> bool {
        let method = if only_reads { "GET" } else { "POST" };
        let is_vouched_url = |url: Url| {
            self.rules.known.has_url(method, &url) || (only_reads && self.may_read(&url))
        };
        self.rules.known.has_value(value)
            || self.prompt_has(&Fact::Named(folded(value)))
            || plain_url(value).is_some_and(is_vouched_url)
    }
}

/// Gives `visit` each value in `value` as text, at any depth, and each key. It is told which it has.
fn each_text(value: &Value, visit: &mut dyn FnMut(&str, bool)) {
    match value {
        Value::Null => {}
        Value::String(text) => visit(text, false),
        Value::Bool(_) | Value::Number(_) => visit(&value.to_string(), false),
        Value::Array(items) => items.iter().for_each(|item| each_text(item, visit)),
        Value::Object(members) => {
            for (key, member) in members {
                visit(key, true);
                each_text(member, visit);
            }
        }
    }
}
