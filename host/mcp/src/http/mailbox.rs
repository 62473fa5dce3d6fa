//! Carries an older client's notices, which are cancellations and answers, to the request that they
//! are about. A notice comes as a request of its own, so it may come to any replica.
//!
//! A notice that nobody here waits for is kept for a few seconds, here and in the store that replicas
//! share, where each waiting request looks for its own. Unlike a broadcast, that loses no notice
//! which overtakes its request, or which comes while a replica reconnects.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use parking_lot::Mutex;
use rmcp::model::RequestId;
use serde::Serialize;
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use toolcell_core::TicketStore;

use super::label::Label;
use super::refusal::Refusal;

const NOTICE_LIFETIME: Duration = Duration::from_secs(10);
/// The most notices that are kept for one client. That bounds what it can put in the shared store too.
const MAX_KEPT: usize = 1024;
/// A request that ends sooner than this never uses the shared store.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const YES: &[u8] = b"yes";
const NO: &[u8] = b"no";

#[derive(Serialize)]
pub enum Subject {
    /// Of the client's request with this id.
    Cancellation(RequestId),
    /// To the server's question with this id.
    Answer(RequestId),
}

/// The shared store failed, and has logged why.
pub struct Unreachable;

/// One client's notices on this replica, by address. They outlast a change to its configuration, as
/// its running calls do.
#[derive(Default)]
pub struct Notices {
    awaited: HashMap<String, watch::Sender<Option<bool>>>,
    /// Those that nobody waited for, oldest first.
    kept: VecDeque<(String, bool, Instant)>,
}

impl Notices {
    fn forget_expired(&mut self) {
        let is_expired = |(_, _, came): &mut (_, _, Instant)| came.elapsed() >= NOTICE_LIFETIME;
        while self.kept.pop_front_if(is_expired).is_some() {}
    }
}

#[derive(Clone)]
pub struct Mailbox {
    pub client: Arc<str>,
    pub notices: Arc<Mutex<Notices>>,
    pub shared: Option<Arc<dyn TicketStore>>,
}

impl Mailbox {
    /// A notice reaches only a request that came with the same token and the same label.
    fn address(&self, label: Label, subject: &Subject) -> String {
        let whole = json!([&*self.client, label.name, subject]).to_string();
        format!("notice:{}", hex::encode(Sha256::digest(whole)))
    }

    pub async fn post(&self, label: Label, subject: &Subject, is_yes: bool) -> Result<(), Refusal> {
        let address = self.address(label, subject);
        {
            let mut notices = self.notices.lock();
            if let Some(awaited) = notices.awaited.get(&address) {
                // The first answer stands.
                awaited.send_modify(|notice| *notice = notice.or(Some(is_yes)));
                return Ok(());
            }
            notices.forget_expired();
            if notices.kept.len() >= MAX_KEPT {
                return Err(Refusal::new(
                    StatusCode::TOO_MANY_REQUESTS,
                    format!(
                        "within {NOTICE_LIFETIME:?}, this client sent {MAX_KEPT} cancellations and answers that nothing here waits for"
                    ),
                ));
            }
            let notice = (address.clone(), is_yes, Instant::now());
            notices.kept.push_back(notice);
        }
        let Some(shared) = self.shared.clone() else {
            return Ok(());
        };
        let value = if is_yes { YES } else { NO };
        match spawn_blocking(move || shared.put(&address, value, NOTICE_LIFETIME)).await {
            Ok(Ok(())) => Ok(()),
            _ => Err(Refusal::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "the message cannot be passed to the other replicas; see the server's log",
            )),
        }
    }

    /// Begins to wait for a notice, which may have come already.
    pub fn expect(&self, label: Label, subject: &Subject) -> Expected {
        let address = self.address(label, subject);
        let mut notices = self.notices.lock();
        notices.forget_expired();
        let place = notices.kept.iter().position(|(to, ..)| *to == address);
        let early = place.and_then(|place| notices.kept.remove(place));
        let awaited = notices.awaited.entry(address.clone());
        let sender =
            awaited.or_insert_with(|| watch::Sender::new(early.map(|(_, is_yes, _)| is_yes)));
        Expected {
            receiver: Some(sender.subscribe()),
            address,
            mailbox: self.clone(),
        }
    }
}

pub struct Expected {
    /// None only while this is being dropped.
    receiver: Option<watch::Receiver<Option<bool>>>,
    address: String,
    mailbox: Mailbox,
}

impl Expected {
    /// Takes the notice out of the shared store, if there is one and it has come.
    pub async fn look(&self) -> Result<Option<bool>, Unreachable> {
        let Some(shared) = self.mailbox.shared.clone() else {
            return Ok(None);
        };
        let address = self.address.clone();
        match spawn_blocking(move || shared.take(&address)).await {
            Ok(Ok(value)) => Ok(value.map(|value| value == YES)),
            _ => Err(Unreachable),
        }
    }

    /// Waits for the notice to come to this replica.
    pub async fn here(&self) -> bool {
        let Some(mut receiver) = self.receiver.clone() else {
            return false;
        };
        let notice = receiver.wait_for(Option::is_some).await;
        notice.is_ok_and(|notice| *notice == Some(true))
    }

    /// Waits for the notice to come to another replica.
    pub async fn elsewhere(&self) -> Result<bool, Unreachable> {
        if self.mailbox.shared.is_none() {
            return std::future::pending().await;
        }
        loop {
            sleep(POLL_INTERVAL).await;
            if let Some(is_yes) = self.look().await? {
                return Ok(is_yes);
            }
        }
    }

    /// Waits for the notice to come anywhere, however often the shared store fails.
    pub async fn anywhere(self) {
        let polling = async {
            // Each failure is logged, so the next try waits, though not until a notice would expire.
            while self.elsewhere().await.is_err() {
                sleep(NOTICE_LIFETIME / 2).await;
            }
        };
        tokio::select! {
            _ = self.here() => {}
            () = polling => {}
        }
    }
}

impl Drop for Expected {
    fn drop(&mut self) {
        let mut notices = self.mailbox.notices.lock();
        self.receiver = None;
        let sender = notices.awaited.get(&self.address);
        if sender.is_some_and(watch::Sender::is_closed) {
            notices.awaited.remove(&self.address);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    const LABEL: Label = Label {
        name: [0; 16],
        takes_forms: false,
    };

    fn mailbox() -> Mailbox {
        Mailbox {
            client: "a".into(),
            notices: Arc::default(),
            shared: None,
        }
    }

    fn cancellation(id: usize) -> Subject {
        Subject::Cancellation(RequestId::Number(id as i64))
    }

    #[tokio::test]
    async fn notices_are_bounded_and_expire_but_an_awaited_one_always_gets_in() {
        let mailbox = mailbox();
        let post = async |id| mailbox.post(LABEL, &cancellation(id), true).await;
        let has_come = |id| {
            let expected = mailbox.expect(LABEL, &cancellation(id));
            expected.anywhere().now_or_never().is_some()
        };
        for id in 0..MAX_KEPT {
            assert!(post(id).await.is_ok());
        }
        let refusal = post(MAX_KEPT).await.err().unwrap();
        assert_eq!(refusal.status, StatusCode::TOO_MANY_REQUESTS);

        let expected = mailbox.expect(LABEL, &cancellation(MAX_KEPT));
        assert!(post(MAX_KEPT).await.is_ok() && expected.here().await);
        drop(expected);

        mailbox.notices.lock().kept[0].2 -= NOTICE_LIFETIME;
        assert_eq!([0, 1, 1].map(has_come), [false, true, false]);
        assert!(mailbox.notices.lock().awaited.is_empty());
    }
}
