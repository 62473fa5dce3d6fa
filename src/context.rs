//! What every stage of a call may look at. Nothing in it changes while the call runs.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Instant;

use toolcell_broker::state::Replay;
use toolcell_broker::{Broker, Transaction};
use toolcell_core::scrub::Scrubber;
use toolcell_core::trace::{self, Span};
use toolcell_core::{
    AuditRecord, Call, CancellationToken, ErrorKind, Halt, Observer, Output, ToolError,
};
use toolcell_project::{Entry, LoadedPlugin, Project, Snapshot};

use crate::tally::Tally;
use crate::watch::Watch;

pub type AuditCallback = Arc<dyn Fn(&AuditRecord) + Send + Sync>;

pub struct Context<'a> {
    pub project: &'a Project,
    /// The project as it was when the call began.
    pub snapshot: &'a Snapshot,
    /// The call, without its arguments, which the stages hand on to each other.
    pub call: &'a Call,
    /// The call whose tool has made this one.
    pub parent: Option<&'a Parent<'a>>,
    /// None if there is no such tool.
    pub entry: Option<&'a Entry>,
    /// The tool's plugin, if it has one.
    pub plugin: Option<&'a LoadedPlugin>,
    /// Masks the secrets in all that leaves the call.
    pub scrubber: &'a Scrubber,
    /// The caller's observer, behind that scrubber.
    pub observer: Option<Observer>,
    pub on_audit: Option<&'a AuditCallback>,
    pub started: Instant,
    pub span: Span,
}

/// A running call, as the calls that its tool makes see it.
pub struct Parent<'a> {
    pub cx: &'a Context<'a>,
    pub id: String,
    pub broker: &'a Arc<Broker>,
    pub transaction: Arc<Transaction>,
    pub tally: Arc<Tally>,
    /// The outermost call's idempotency key.
    pub key: Option<Arc<Replay>>,
    pub is_previewed: bool,
    pub watch: Option<Arc<Watch>>,
}

impl<'a> Context<'a> {
    pub fn new(
        project: &'a Project,
        snapshot: &'a Snapshot,
        call: &'a Call,
        parent: Option<&'a Parent<'a>>,
        on_audit: Option<&'a AuditCallback>,
    ) -> Self {
        let entry = snapshot.entry(&call.tool);
        let plugin = entry.and_then(|entry| entry.plugin.as_deref());
        let scrubber = snapshot.masks.of(plugin);
        let observer = call
            .observer
            .clone()
            .map(|observer| scrubbed(observer, scrubber));
        Self {
            project,
            snapshot,
            call,
            parent,
            entry,
            plugin,
            scrubber,
            observer,
            on_audit,
            started: Instant::now(),
            span: span_of(snapshot, call, parent),
        }
    }

    /// Runs a stage, and drops it if the call is cancelled first.
    pub async fn cancellable<T>(
        &self,
        stage: Pin<&mut impl Future<Output = Result<T, Halt>>>,
    ) -> Result<T, Halt> {
        until_cancelled(self.call.cancel.as_ref(), stage).await?
    }

    /// Differs once the tool's plugin, its table or its approvals do. It is empty for an embedder's function.
    pub fn revision(&self) -> String {
        self.plugin.map(LoadedPlugin::revision).unwrap_or_default()
    }

    /// Whether the plugin of `tool`, its grant and the caller's part of that are `now` what they were when the call began.
    pub fn is_unchanged(&self, now: &Snapshot, tool: &str) -> bool {
        let revision = |snapshot: &Snapshot| snapshot.plugin_of(tool).map(LoadedPlugin::revision);
        std::ptr::eq(now, self.snapshot)
            || (revision(now) == revision(self.snapshot) && self.is_client_unchanged(now))
    }

    /// Whether the caller's client is still there `now`, with the same `read`, `write` and `http`.
    pub fn is_client_unchanged(&self, now: &Snapshot) -> bool {
        (self.call.share.as_ref()).is_none_or(|it| {
            now.clients.bounds_of(it.client()) == self.snapshot.clients.bounds_of(it.client())
        })
    }

    /// A copy of `output` that is safe to keep.
    pub fn masked(&self, output: &Output) -> Output {
        let mut masked = output.clone();
        self.scrubber.output(&mut masked);
        masked
    }
}

/// `work` is borrowed, since each move of it would make the call's future larger by its whole size.
pub async fn until_cancelled<T>(
    cancel: Option<&CancellationToken>,
    work: Pin<&mut impl Future<Output = T>>,
) -> Result<T, ToolError> {
    let Some(token) = cancel else {
        return Ok(work.await);
    };
    tokio::select! {
        biased;
        () = token.cancelled() => Err(ToolError::new(ErrorKind::Cancelled, "the call was cancelled")),
        done = work => Ok(done),
    }
}

fn span_of(snapshot: &Snapshot, call: &Call, parent: Option<&Parent<'_>>) -> Span {
    if !trace::is_on() {
        return Span::default();
    }
    let known = snapshot.entry(&call.tool).map(|_| call.tool.as_str());
    match (&call.request, parent) {
        (Some(request), _) => Span::of_mcp_request("tools/call", known, request),
        (None, Some(parent)) => parent.cx.span.of_call(known, None),
        (None, None) => Span::default().of_call(known, call.model_id.as_deref()),
    }
}

fn scrubbed(observer: Observer, scrubber: &Scrubber) -> Observer {
    if scrubber.is_empty() {
        return observer;
    }
    let scrubber = scrubber.clone();
    Arc::new(move |mut event| {
        scrubber.event(&mut event);
        observer(event);
    })
}
