//! Tells apart the messages that have to do with another request. rmcp serves each request in
//! isolation, so it would ignore them.

use rmcp::model::{ClientCapabilities, RequestId};
use serde::Deserialize;
use serde_json::Value;
use toolcell_core::Approval;

use super::mailbox::Subject;
use crate::approval;

pub enum Message {
    Initialize {
        takes_forms: bool,
    },
    /// Any other request.
    Request(RequestId),
    /// A cancellation, or the answer to a question. Only the user's no, or an error, is not a yes.
    Notice {
        subject: Subject,
        is_yes: bool,
    },
    /// Another notification, or something that rmcp will refuse.
    Other,
}

#[derive(Deserialize)]
struct Envelope {
    id: Option<RequestId>,
    method: Option<String>,
}

impl Message {
    /// Reads `body`, whose values the caller has bounded.
    pub fn of(body: &[u8]) -> Self {
        // serde would take an array as the struct's fields in order.
        if !body.trim_ascii_start().starts_with(b"{") {
            return Self::Other;
        }
        let Ok(Envelope { id, method }) = serde_json::from_slice(body) else {
            return Self::Other;
        };
        let whole = || serde_json::from_slice::<Value>(body).unwrap_or_default();
        match (method.as_deref(), id) {
            (Some("initialize"), Some(_)) => Self::Initialize {
                takes_forms: ClientCapabilities::deserialize(&whole()["params"]["capabilities"])
                    .is_ok_and(|capabilities| approval::takes_forms(&capabilities)),
            },
            (Some(_), Some(id)) => Self::Request(id),
            (Some("notifications/cancelled"), None) => {
                let id = RequestId::deserialize(&whole()["params"]["requestId"]);
                id.map_or(Self::Other, |id| Self::Notice {
                    subject: Subject::Cancellation(id),
                    is_yes: true,
                })
            }
            (None, Some(id)) => Self::Notice {
                subject: Subject::Answer(id),
                is_yes: approval::verdict(&whole()["result"]) != Approval::Refused,
            },
            (_, None) => Self::Other,
        }
    }
}
