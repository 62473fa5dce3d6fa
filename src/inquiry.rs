//! Puts the rule's concerns about a call into one question, and remembers for how long the answer holds.

use std::collections::HashSet;
use std::mem::discriminant;

use tokio::sync::mpsc;
use toolcell_broker::Broker;
use toolcell_core::{Answer, Approval, ApprovalRequest, Capability, Cause, Denial, Halt, text};
use toolcell_policy::flow::{Concern, Destination};
use toolcell_project::Origin;
use toolcell_project::flow::add_known;

use crate::ask::{Asking, get_yes};
use crate::context::Context;
use crate::record::Recorder;
use crate::watch::Watch;

/// How many destinations a question names. A yes that lasts holds for no others.
const MAX_NAMED: usize = 10;
const MAX_DESTINATION_BYTES: usize = 500;

/// A question that the rule has to put.
pub struct Inquiry<'a> {
    pub watch: &'a Watch,
    pub concerns: Vec<Concern>,
    pub request: ApprovalRequest,
    /// What the caller is told to be so, if the answer is no.
    pub what_stands: &'static str,
}

/// What a yes to `concern` is remembered as. One that is not about a destination holds for the tool as it is now.
fn subject(cx: &Context<'_>, concern: &Concern) -> String {
    match concern {
        Concern::SendsTo(Destination {
            entry: Some(entry), ..
        }) => format!("entry {entry}"),
        Concern::SendsTo(Destination { whole, .. }) => format!("destination {whole}"),
        other => format!(
            "{:?} {} {}",
            discriminant(other),
            cx.call.tool,
            cx.revision()
        ),
    }
}

fn destination(concern: &Concern) -> Option<&Destination> {
    match concern {
        Concern::SendsTo(destination) => Some(destination),
        _ => None,
    }
}

fn shown(destination: &str) -> String {
    text::shorten(destination, MAX_DESTINATION_BYTES).into_owned()
}

/// What the call would do, to follow "this call would".
fn deeds(concerns: &[Concern]) -> String {
    let destinations = Vec::from_iter(concerns.iter().filter_map(destination));
    let name = |it: &&Destination| match it.is_link {
        true => format!("{} (a link in its text)", shown(&it.whole)),
        false => shown(&it.whole),
    };
    let mut named = Vec::from_iter(destinations.iter().take(MAX_NAMED).map(name));
    let more = destinations.len() - named.len();
    named.extend((more > 0).then(|| format!("and {}", text::counted(more, "other"))));
    let sends = (!named.is_empty()).then(|| format!("send to {}", named.join(", ")));
    let others = concerns.iter().filter_map(|concern| match concern {
        Concern::SendsTo(_) => None,
        Concern::Destroys => Some("do something that may not be undone".to_owned()),
        Concern::LosesFiles(None) => Some("replace or remove files, with no undo".to_owned()),
        Concern::LosesFiles(Some(first)) => Some(format!(
            "replace or remove {} and perhaps other files, with no undo",
            shown(first)
        )),
        Concern::Changes => Some("change something".to_owned()),
    });
    Vec::from_iter(sends.into_iter().chain(others)).join(" and ")
}

/// The entries for `known` that would answer the whole question. None if there are no such.
fn entries(concerns: &[Concern]) -> Option<Vec<String>> {
    let entries = concerns.iter().map(|it| destination(it)?.entry.clone());
    entries
        .collect::<Option<Vec<_>>>()
        .filter(|it| it.len() <= MAX_NAMED)
}

fn fix(cx: &Context<'_>, entries: &[String]) -> String {
    let quoted = Vec::from_iter(entries.iter().map(|it| format!("{it:?}"))).join(", ");
    edit(cx, &format!("add {quoted} to `known` under [flow]"))
}

/// How the user makes a `change` to the configuration, and puts it in force.
fn edit(cx: &Context<'_>, change: &str) -> String {
    let first = match cx.project.host.location.origin {
        Origin::Flags { .. } => "move from --plugin to `toolcell plugin:add`, ",
        _ => "",
    };
    format!("{first}{change} in toolcell.toml, and run `toolcell policy:trust`")
}

/// What the user can do so as not to be asked about `concerns`.
fn remedy(cx: &Context<'_>, watch: &Watch, concerns: &[Concern]) -> String {
    let is_remote = cx.plugin.is_some_and(|it| it.config.source.is_server());
    match (entries(concerns), concerns) {
        (Some(entries), _) => fix(cx, &entries),
        (_, [Concern::LosesFiles(Some(_))]) => {
            edit(cx, "remove the plugin's `writes = \"direct\"`")
        }
        (_, [Concern::LosesFiles(None)]) => edit(cx, "raise `size` or `keep` under [history]"),
        _ if is_remote && !watch.judged.labelled => {
            edit(cx, "label the tool with `effect` and `sends-to`")
        }
        _ => "start a new conversation".into(),
    }
}

fn denial(cx: &Context<'_>, concern: &Concern) -> Denial {
    let Some(Destination { whole, entry, .. }) = destination(concern) else {
        return Denial::new(
            Capability::Approval,
            format!("of {}", cx.call.tool),
            Cause::Flow,
        );
    };
    // A query can hold what the audit log leaves out.
    let place = shown(whole.split(['?', '#']).next().unwrap_or_default());
    Denial::new(
        Capability::Approval,
        format!("to send to {place}"),
        Cause::Flow,
    )
    .with_fix(
        entry
            .as_ref()
            .map(|entry| fix(cx, std::slice::from_ref(entry))),
    )
}

/// Asks about whatever of the inquiry a person has not allowed yet. Gives true if they were asked, and said yes.
pub async fn inquire(
    cx: &Context<'_>,
    inquiry: Inquiry<'_>,
    recorder: &mut Recorder<'_>,
) -> Result<bool, Halt> {
    let Inquiry {
        watch,
        mut concerns,
        mut request,
        what_stands,
    } = inquiry;
    let mut subjects = HashSet::new();
    concerns.retain(|concern| {
        let subject = subject(cx, concern);
        if watch.flow.allows(&subject) {
            recorder.answered_earlier();
            return false;
        }
        !watch.so_far.lock().allowed.contains(&subject) && subjects.insert(subject)
    });
    if concerns.is_empty() {
        return Ok(false);
    }
    let exposed_by = watch.judge(false).standing.exposed_by.unwrap_or_default();
    let reason = format!(
        "This conversation may hold strangers' text ({exposed_by}), and this call would {}.",
        deeds(&concerns)
    );
    let entries = entries(&concerns);
    let named = concerns.iter().filter_map(destination).take(MAX_NAMED);
    request.destinations = named
        .map(|it| shown(it.entry.as_ref().unwrap_or(&it.whole)))
        .collect();
    // One yes for the conversation must not allow more than its wording says: either the destinations, or the tool.
    let is_of_one_kind = [0, concerns.len()].contains(&request.destinations.len());
    request.has_conversation = cx.call.flow.is_some() && is_of_one_kind;
    let has_file = cx.project.host.location.file().is_some();
    request.can_be_known = entries.is_some() && has_file && cx.call.share.is_none();
    request.reason = Some(reason);
    let asking = Asking {
        what_stands,
        denials: concerns
            .iter()
            .take(MAX_NAMED)
            .map(|it| denial(cx, it))
            .collect(),
        remedy: remedy(cx, watch, &concerns),
        has_acted: watch.so_far.lock().has_acted,
    };
    let (lasts, can_be_known) = (request.has_conversation, request.can_be_known);
    let answer = match get_yes(cx, request, asking, recorder).await? {
        Approval::GrantedForConversation if lasts => {
            subjects.iter().for_each(|it| watch.flow.allow(it.clone()));
            Answer::GrantedForConversation
        }
        Approval::GrantedAlways if can_be_known => remember(cx, entries.unwrap_or_default()).await,
        _ => Answer::Granted,
    };
    recorder.answered(answer);
    watch.so_far.lock().allowed.extend(subjects);
    Ok(true)
}

/// Adds `entries` to `known`. The yes holds for this call even if that fails.
async fn remember(cx: &Context<'_>, entries: Vec<String>) -> Answer {
    let host = cx.project.host.clone();
    let added = tokio::task::spawn_blocking(move || {
        add_known(&host, &entries).map_err(|it| it.to_string())
    });
    match added.await.unwrap_or_else(|error| Err(error.to_string())) {
        Ok(()) => Answer::GrantedAlways,
        Err(cause) => {
            tracing::warn!("nothing was added to `known`: {}", text::one_line(&cause));
            Answer::Granted
        }
    }
}

/// Lets a tool run, and asks about each request or direct write that is held back meanwhile. A no ends the run.
pub async fn answer_while<T>(
    cx: &Context<'_>,
    watch: &Watch,
    broker: &Broker,
    request: ApprovalRequest,
    recorder: &mut Recorder<'_>,
    running: impl Future<Output = Result<T, Halt>>,
) -> Result<T, Halt> {
    let (sender, mut held) = mpsc::channel(1);
    watch.so_far.lock().held = Some(sender);
    let answering = async {
        while let Some((concerns, yes)) = held.recv().await {
            let _stopped = broker.stop_clock();
            let what_stands =
                "the call was stopped before that, and its held-back changes were dropped";
            let inquiry = Inquiry {
                watch,
                concerns,
                request: request.clone(),
                what_stands,
            };
            inquire(cx, inquiry, recorder).await?;
            let _ = yes.send(());
        }
        Ok(())
    };
    tokio::select! {
        biased;
        Err(halt) = answering => Err(halt),
        ended = running => ended,
    }
}
