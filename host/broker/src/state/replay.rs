//! Idempotency keys: a call that has had an effect under a key is not run again.
//!
//! A result that goes with a change of state is stored in the same step as that state. Any other effect cannot
//! be made in one step with its result. So the key is claimed before the effect, and the result replaces the
//! claim afterwards. A repeat that finds only the claim is told that the outcome is not known.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolcell_core::{Content, Error, ErrorKind, Halt, Output, ToolError, text};
use toolcell_store::history::KeptResult;
use toolcell_store::{Digest, KeyLock};

use super::results::Results;

const MAX_KEY_BYTES: usize = 256;

/// The stored form of a call's result.
#[derive(Serialize, Deserialize)]
struct Kept {
    call: Digest,
    #[serde(default)]
    output: Value,
    content: Option<Vec<Content>>,
    /// How a call failed after it had done something that cannot be taken back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    error: Option<ToolError>,
}

/// An idempotency key with a digest of its call's tool and arguments, which shows when the key is
/// reused for another call.
#[derive(Clone)]
pub struct IdempotencyKey {
    text: String,
    call: Digest,
}

impl IdempotencyKey {
    pub fn new(key: &str, tool: &str, arguments: &Value) -> Result<Self, ToolError> {
        if key.is_empty() || key.len() > MAX_KEY_BYTES {
            return Err(ToolError::new(
                ErrorKind::InvalidArguments,
                format!("an idempotency key is a string of 1 to {MAX_KEY_BYTES} bytes"),
            ));
        }
        let mut call = json!([tool, arguments]);
        call.sort_all_objects();
        Ok(Self {
            text: key.to_owned(),
            call: Digest::of(call.to_string()),
        })
    }
}

/// An idempotency key that one call is using. Other calls on this machine with the same key wait
/// until it is dropped.
pub struct Replay {
    key: IdempotencyKey,
    results: Results,
    /// Whether the claim succeeded, once it has been tried.
    claim: OnceLock<Result<bool, Error>>,
    has_acted: AtomicBool,
    _lock: KeyLock,
}

impl Replay {
    pub(super) async fn open(
        key: IdempotencyKey,
        results: Results,
        patience: Duration,
    ) -> Result<Arc<Self>, ToolError> {
        let lock = tokio::time::timeout(patience, results.lock(&key.text)).await.map_err(|_| {
            ToolError::new(
                ErrorKind::Overloaded,
                format!("another call with this idempotency key was still running after {patience:?}"),
            )
            .with_hint("this one was not run; repeat it shortly to get that call's result")
        })??;
        Ok(Arc::new(Self {
            key,
            results,
            claim: OnceLock::new(),
            has_acted: false.into(),
            _lock: lock,
        }))
    }

    pub fn key(&self) -> &str {
        &self.key.text
    }

    pub(crate) fn place(&self) -> KeptResult {
        self.results.place_of(self.key())
    }

    /// What an earlier call left under the key, for [`Self::restore`].
    pub async fn find(self: Arc<Self>) -> Result<Option<Vec<u8>>, ToolError> {
        let found = tokio::task::spawn_blocking(move || self.results.find(self.key()));
        Ok(found.await.map_err(ToolError::failed)??)
    }

    /// Decodes `kept` into the earlier call's result. Fails if that call left only a claim, or was
    /// a different call.
    pub fn restore(&self, kept: &[u8]) -> Result<Output, ToolError> {
        if kept.is_empty() {
            return Err(outcome_unknown());
        }
        let kept: Kept = serde_json::from_slice(kept)
            .map_err(|error| ToolError::failed(format!("the kept result is damaged: {error}")))?;
        if kept.call != self.key.call {
            return Err(ToolError::new(
                ErrorKind::InvalidArguments,
                "this idempotency key was used for a different call",
            )
            .with_hint("use a new key for each call, and the same one only to repeat it"));
        }
        if let Some(error) = kept.error {
            return Err(error.with_hint(
                "this is how the first call with this key ended, and what it sent or wrote stands; a new key runs it again",
            ));
        }
        Ok(kept
            .content
            .map_or(Output::Json(kept.output), Output::Content))
    }

    /// Encodes `result` in the form in which it is stored.
    pub fn encode(&self, result: Result<Output, ToolError>) -> Result<Vec<u8>, ToolError> {
        let mut kept = Kept {
            call: self.key.call,
            output: Value::Null,
            content: None,
            error: None,
        };
        match result {
            Ok(Output::Json(value)) => kept.output = value,
            Ok(Output::Content(parts)) => kept.content = Some(parts),
            Ok(_) => return Err(ToolError::failed("this kind of result cannot be kept")),
            Err(error) => kept.error = Some(error),
        }
        serde_json::to_vec(&kept).map_err(ToolError::failed)
    }

    /// Whether the call has done something that stands even if it fails.
    pub fn has_acted(&self) -> bool {
        self.has_acted.load(Ordering::Relaxed)
    }

    /// Claims the key for something that cannot be taken back, and that is about to happen. It blocks.
    pub fn before_acting(&self) {
        let is_first = !self.has_acted.swap(true, Ordering::Relaxed);
        if let Err(error) = self.claim()
            && is_first
        {
            warn_of_loss(&error.message);
        }
    }

    /// Runs `commit`, which has to change all or nothing, and then keeps `result`. It blocks.
    pub(crate) fn keep_after<T>(
        &self,
        result: &[u8],
        commit: impl FnOnce() -> Result<T, Halt>,
    ) -> Result<T, Halt> {
        if !self.has_acted() {
            self.claim()?;
        }
        let committed = commit();
        match &committed {
            Ok(_) => self.settle(Some(result)),
            Err(halt) if halt.error.kind != ErrorKind::Uncertain && !self.has_acted() => {
                self.settle(None)
            }
            Err(_) => {}
        }
        committed
    }

    /// Keeps the result of a call that has acted and commits nothing. An uncertain end is not
    /// stored, since the claim that stays in place already tells a repeat that the outcome is
    /// unknown.
    pub async fn keep(self: Arc<Self>, result: Result<Output, ToolError>) {
        if !self.has_acted()
            || result
                .as_ref()
                .is_err_and(|error| error.kind == ErrorKind::Uncertain)
        {
            return;
        }
        let kept = tokio::task::spawn_blocking(move || match self.encode(result) {
            Ok(result) => self.settle(Some(&result)),
            Err(error) => warn_of_loss(&error.message),
        });
        kept.await
            .unwrap_or_else(|error| warn_of_loss(&error.to_string()));
    }

    fn claim(&self) -> Result<(), ToolError> {
        let is_ours = self
            .claim
            .get_or_init(|| self.results.claim(self.key()))
            .clone()?;
        if is_ours {
            Ok(())
        } else {
            Err(outcome_unknown())
        }
    }

    /// Replaces the claim with `result`, or frees the key. A failure is only logged, since the
    /// call's effects stand by now and it must not be reported as failed.
    fn settle(&self, result: Option<&[u8]>) {
        if let Err(error) = self.results.settle(self.key(), result) {
            warn_of_loss(&error.to_string());
        }
    }
}

fn outcome_unknown() -> ToolError {
    ToolError::new(
        ErrorKind::Uncertain,
        "another call with this idempotency key has begun to send or write, and has left no result",
    )
    .with_hint(
        "it is still running elsewhere, or was killed; see what it did before you use a new key",
    )
}

fn warn_of_loss(cause: &str) {
    tracing::error!(
        "a call could not be kept under its idempotency key: {}",
        text::one_line(cause)
    );
}
