//! Asks the client's user about a call, by elicitation.
//!
//! An older client is asked while the call waits. A 2026 client gets the question as the call's result, and
//! repeats the call with the answer and a ticket.
//!
//! A ticket is good for one answer, from one client, about exactly the call that was asked about,
//! and it expires. A call can have several questions, so a ticket also holds the answers to the earlier ones.
//! Anything but a clear yes leaves the call unapproved.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rmcp::RoleServer;
use rmcp::model::{
    CallToolRequestParams, ClientCapabilities, ElicitRequestParams, InputRequiredResult,
    ProtocolVersion,
};
use rmcp::service::RequestContext;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use toolcell_core::{
    APPROVAL_LIFETIME, Approval, ApprovalRequest, Call, CancellationToken, TicketStore,
};

const QUESTION: &str = "approval";
/// The most questions that one client may have open. A further question replaces the oldest.
const MAX_OPEN: usize = 1024;

type Fingerprint = [u8; 32];

/// What a ticket stands for: the open question, and the call's earlier ones with whether each got a yes.
#[derive(Clone, Serialize, Deserialize)]
struct Ticket {
    asked: Fingerprint,
    earlier: Vec<(Fingerprint, bool)>,
}

/// The answers that one run of a call has brought with it. Each is good for one question.
#[derive(Default)]
struct Answers {
    /// The name of the ticket that came with the call and the answer to it, until they are needed.
    unread: Option<(String, Value)>,
    unused: Vec<(Fingerprint, Approval)>,
    used: Vec<(Fingerprint, bool)>,
}

impl Answers {
    /// All of them, since calls that run side by side can come to their questions in any order.
    fn so_far(&self) -> Vec<(Fingerprint, bool)> {
        let unused =
            (self.unused.iter()).map(|(asked, answer)| (*asked, *answer != Approval::Refused));
        self.used.iter().copied().chain(unused).collect()
    }

    /// The answer to `request`, if there is one. This may block.
    fn take(&mut self, request: &ApprovalRequest, tickets: &Tickets) -> Option<Approval> {
        if let Some((name, answer)) = self.unread.take()
            && let Some(Ticket { asked, earlier }) = tickets.redeem(&name)
        {
            let as_given = |is_yes| {
                if is_yes {
                    Approval::Granted
                } else {
                    Approval::Refused
                }
            };
            self.unused = Vec::from_iter(
                earlier
                    .into_iter()
                    .map(|(it, is_yes)| (it, as_given(is_yes))),
            );
            self.unused.push((asked, verdict(&answer)));
        }
        let wanted = tickets.fingerprint(request);
        let at = self.unused.iter().position(|(asked, _)| *asked == wanted)?;
        let (_, answer) = self.unused.remove(at);
        self.used.push((wanted, answer != Approval::Refused));
        Some(answer)
    }
}

/// The open questions of one client. A ticket is a random name for one, so it cannot be forged or altered.
pub(crate) struct Tickets {
    /// The client's name. It is empty on stdio, where there is only one client.
    client: String,
    /// The store that replicas share. If there is one, it is used in place of `open`, so that any
    /// replica can take the answer.
    shared: Option<Arc<dyn TicketStore>>,
    lifetime: Duration,
    open: Mutex<HashMap<String, (Ticket, Instant)>>,
}

impl Default for Tickets {
    fn default() -> Self {
        Self::new("", None)
    }
}

impl Tickets {
    pub(crate) fn new(client: &str, shared: Option<Arc<dyn TicketStore>>) -> Self {
        Self {
            client: client.to_owned(),
            shared,
            lifetime: APPROVAL_LIFETIME,
            open: Mutex::default(),
        }
    }

    /// A hash of the client and of all that the user is asked about: the tool, its digest, the
    /// arguments, the authority and any changes.
    fn fingerprint(&self, request: &ApprovalRequest) -> Fingerprint {
        let mut whole = json!([self.client, request]);
        whole.sort_all_objects();
        Sha256::digest(whole.to_string()).into()
    }

    /// Makes a ticket for `request`, or gives None if it cannot be stored. This may block.
    fn issue(
        &self,
        request: &ApprovalRequest,
        earlier: Vec<(Fingerprint, bool)>,
    ) -> Option<String> {
        let (name, asked) = (random_name()?, self.fingerprint(request));
        let ticket = Ticket { asked, earlier };
        if let Some(shared) = &self.shared {
            let stored = serde_json::to_vec(&ticket).ok()?;
            return shared
                .put(&name, &stored, self.lifetime)
                .ok()
                .map(|()| name);
        }
        let mut open = self.open.lock();
        if open.len() >= MAX_OPEN {
            let oldest = open.values().map(|(_, issued)| *issued).min();
            open.retain(|_, (_, issued)| Some(*issued) != oldest);
        }
        open.insert(name.clone(), (ticket, Instant::now()));
        Some(name)
    }

    /// Uses the ticket of this name up, and gives it unless it has expired. This may block.
    fn redeem(&self, name: &str) -> Option<Ticket> {
        if let Some(shared) = &self.shared {
            return serde_json::from_slice(&shared.take(name).ok()??).ok();
        }
        let (ticket, issued) = self.open.lock().remove(name)?;
        (issued.elapsed() < self.lifetime).then_some(ticket)
    }
}

/// A name that nobody can guess, or None if the system has no randomness to give.
pub(crate) fn random_name() -> Option<String> {
    let mut random = [0; 32];
    getrandom::fill(&mut random).ok()?;
    Some(hex::encode(random))
}

/// The slot in which the approver leaves its question, for the server to send as the call's result.
pub(crate) type Question = Arc<Mutex<Option<InputRequiredResult>>>;

pub(crate) fn form(request: &ApprovalRequest) -> Value {
    let allow = json!({"type": "boolean", "title": "Allow this call", "default": false});
    let mut properties = json!({"allow": allow});
    if request.has_conversation {
        let subject = match request.destinations.is_empty() {
            true => "this tool".to_owned(),
            false => request.lasting_subject(),
        };
        let title = format!("Also allow {subject} for the rest of this connection");
        properties["always"] = json!({"type": "boolean", "title": title, "default": false});
    }
    if request.can_be_known {
        let title = format!("Always allow {}, in toolcell.toml", request.known_subject());
        properties["known"] = json!({"type": "boolean", "title": title, "default": false});
    }
    json!({
        "mode": "form",
        "message": request.text(),
        "requestedSchema": {"type": "object", "properties": properties, "required": ["allow"]},
    })
}

pub(crate) fn verdict(answer: &Value) -> Approval {
    if answer["action"] != "accept" || answer["content"]["allow"] != true {
        Approval::Refused
    } else if answer["content"]["known"] == true {
        Approval::GrantedAlways
    } else if answer["content"]["always"] == true {
        Approval::GrantedForConversation
    } else {
        Approval::Granted
    }
}

/// Whether the client speaks a revision from before 2026.
pub(crate) fn is_older(context: &RequestContext<RoleServer>) -> bool {
    context
        .protocol_version()
        .is_none_or(|version| version < ProtocolVersion::V_2026_07_28)
}

/// Whether a client can put a form to its user. One that names no mode of elicitation can.
pub(crate) fn takes_forms(capabilities: &ClientCapabilities) -> bool {
    let modes = capabilities.elicitation.as_ref();
    modes.is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
}

/// Gives `call` an approver that asks this client's user, if the client can be asked.
pub(crate) fn attach(
    call: Call,
    request: &mut CallToolRequestParams,
    context: &RequestContext<RoleServer>,
    tickets: &Arc<Tickets>,
    input_ended: &CancellationToken,
) -> (Call, Option<Question>) {
    // Over HTTP, an older client's answer is a request of its own, which rmcp would not pass on. So
    // the transport supplies the approver, if the client can be asked.
    #[cfg(feature = "http")]
    if let Some(head) = context.extensions.get::<axum::http::request::Parts>()
        && is_older(context)
    {
        let mut call = call;
        call.approver = head.extensions.get().cloned();
        return (call, None);
    }
    let capabilities = context.client_capabilities();
    if !capabilities.as_ref().is_some_and(takes_forms) {
        return (call, None);
    }
    if is_older(context) {
        let (peer, input_ended) = (context.peer.clone(), input_ended.clone());
        let ask = move |request| {
            let form = serde_json::from_value::<ElicitRequestParams>(form(&request));
            let peer = peer.clone();
            let input_ended = input_ended.clone();
            async move {
                let Ok(form) = form else {
                    return Approval::Refused;
                };
                tokio::select! {
                    biased;
                    answer = peer.create_elicitation(form) => {
                        answer.map_or(Approval::Refused, |answer| verdict(&json!(answer)))
                    }
                    () = input_ended.cancelled() => Approval::Unavailable,
                }
            }
        };
        return (call.approve_with(ask), None);
    }
    let answer = request
        .input_responses
        .take()
        .and_then(|mut answers| answers.remove(QUESTION));
    let answers = Arc::new(Mutex::new(Answers {
        unread: request.request_state.take().zip(answer),
        ..Answers::default()
    }));
    let question = Question::default();
    let (tickets, slot) = (tickets.clone(), question.clone());
    let ask = move |request| {
        let (answers, tickets, slot) = (answers.clone(), tickets.clone(), slot.clone());
        let deciding = tokio::task::spawn_blocking(move || {
            let mut answers = answers.lock();
            answers.take(&request, &tickets).unwrap_or_else(|| {
                let question = (tickets.issue(&request, answers.so_far()))
                    .and_then(|ticket| question_about(&request, ticket));
                let is_asked = question.map(|it| *slot.lock() = Some(it)).is_some();
                if is_asked {
                    Approval::Deferred
                } else {
                    Approval::Unavailable
                }
            })
        });
        async { deciding.await.unwrap_or(Approval::Refused) }
    };
    (call.approve_with(ask), Some(question))
}

fn question_about(request: &ApprovalRequest, ticket: String) -> Option<InputRequiredResult> {
    let requests = json!({QUESTION: {"method": "elicitation/create", "params": form(request)}});
    Some(InputRequiredResult::new(
        Some(serde_json::from_value(requests).ok()?),
        Some(ticket),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a yes to `asked` counts for `request`.
    fn holds(tickets: &Tickets, asked: &ApprovalRequest, request: &ApprovalRequest) -> bool {
        let yes = json!({"action": "accept", "content": {"allow": true}});
        let mut answers = Answers {
            unread: Some((tickets.issue(asked, Vec::new()).unwrap(), yes)),
            ..Answers::default()
        };
        answers.take(request, tickets) == Some(Approval::Granted)
    }

    #[test]
    fn a_ticket_expires() {
        let request = ApprovalRequest::default();
        for (lifetime, is_good) in [(APPROVAL_LIFETIME, true), (Duration::ZERO, false)] {
            let tickets = Tickets {
                lifetime,
                ..Tickets::default()
            };
            assert_eq!(holds(&tickets, &request, &request), is_good);
        }
    }

    #[test]
    fn a_ticket_is_bound_to_every_part_of_the_call() {
        let (tickets, asked) = (Tickets::default(), ApprovalRequest::default());
        let changes: [fn(&mut ApprovalRequest); 4] = [
            |request| request.tool.push('x'),
            |request| request.digest.push('x'),
            |request| request.arguments = json!({"a": 1}),
            |request| request.authority.push("read /".into()),
        ];
        for change in changes {
            let mut other = asked.clone();
            change(&mut other);
            assert!(!holds(&tickets, &asked, &other));
        }
    }
}
