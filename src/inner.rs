//! Answers a tool that calls other tools.
//!
//! Each inner call takes the whole path, under the outer call's snapshot and with its own authority. It has no commit
//! of its own: what it drafts stays in the transaction, which the outermost call commits.

use std::collections::VecDeque;

use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc::Receiver;
use toolcell_broker::{CallRequest, Ended, Stream};
use toolcell_core::{
    Call, CallEvent, ErrorKind, Halt, Outcome, Output, Tool, ToolError, json, text,
};
use toolcell_policy::Ask;

use crate::ask::awaits_answer;
use crate::context::Parent;

const MAX_SIDE_BY_SIDE: usize = 8;
/// How many of the latest failures are kept, in case the tool passes one on.
const MAX_FAILURES: usize = 64;

/// Takes an inner call along the path. The path supplies it, since it leads back there.
pub type Follow = for<'a> fn(&'a Parent<'a>, &'a mut Call) -> BoxFuture<'a, Outcome>;

/// The calls that one run's tool makes.
pub struct InnerCalls<'a> {
    parent: Parent<'a>,
    follow: Follow,
    failures: Mutex<VecDeque<ToolError>>,
}

impl<'a> InnerCalls<'a> {
    pub fn new(parent: Parent<'a>, follow: Follow) -> Self {
        Self {
            parent,
            follow,
            failures: Mutex::default(),
        }
    }

    /// Runs the tool, and answers its requests meanwhile.
    pub async fn serve(
        &self,
        requests: Receiver<CallRequest>,
        running: impl Future<Output = Result<Output, ToolError>>,
    ) -> Result<Output, Halt> {
        let returned = tokio::select! {
            biased;
            returned = running => returned,
            Err(halt) = self.answer(requests) => return Err(halt),
        };
        Ok(self
            .parent
            .broker
            .judge(returned)
            .map_err(|error| self.explain(error))?)
    }

    async fn answer(&self, mut requests: Receiver<CallRequest>) -> Result<(), Halt> {
        // A tool that has stopped takes no answer.
        while let Some(request) = requests.recv().await {
            match request {
                CallRequest::List(place) => {
                    let tools = self
                        .parent
                        .cx
                        .snapshot
                        .tools
                        .iter()
                        .filter(|it| self.is_granted(it));
                    let _ = place.send(
                        tools
                            .map(|it| (it.name.clone(), it.description.clone()))
                            .collect(),
                    );
                }
                CallRequest::Describe(name, place) => _ = place.send(self.describe(&name)),
                CallRequest::CallAll(calls, place) => _ = place.send(self.call_all(calls).await?),
            }
        }
        Ok(())
    }

    fn is_granted(&self, tool: &Tool) -> bool {
        let is_seen = (self.parent.cx.call.share.as_ref()).is_none_or(|it| it.sees(&tool.name));
        is_seen && self.parent.broker.authority().grant().calls.allows(tool)
    }

    fn describe(&self, name: &str) -> Option<Value> {
        let (tool, entry) = self.parent.cx.snapshot.find(name).ok()?;
        let mut described = json!({
            "name": tool.name,
            "description": tool.description,
            "input_schema": tool.input_schema,
            "read_only": tool.read_only,
        });
        if let Some(schema) = entry
            .program_schema
            .as_ref()
            .or(tool.output_schema.as_ref())
        {
            described["output_schema"] = schema.clone();
        }
        self.is_granted(tool).then_some(described)
    }

    /// Whether a call of this tool can run beside others: it changes nothing, makes no calls and has no `ask`.
    fn only_reads(&self, name: &str) -> bool {
        self.parent
            .cx
            .snapshot
            .find(name)
            .is_ok_and(|(tool, entry)| {
                tool.read_only && entry.ask == Ask::Nothing && !entry.widest.grant().calls.is_caller
            })
    }

    /// Fails, and so ends the tool, on what it must not be able to catch.
    async fn call_all(&self, calls: Vec<(String, String)>) -> Result<Ended, Halt> {
        self.parent.tally.count_calls(calls.len())?;
        let (mut ended, mut weight) = (Vec::new(), 0);
        let memory = self.parent.broker.authority().limits.memory;
        for group in calls.chunk_by(|one, next| self.only_reads(&one.0) && self.only_reads(&next.0))
        {
            let running =
                stream::iter(0..group.len()).map(|at| self.call(&group[at].0, &group[at].1));
            let mut running = running.buffered(MAX_SIDE_BY_SIDE);
            while let Some(result) = running.next().await {
                if self.parent.tally.awaits_answer() {
                    return Err(awaits_answer());
                }
                self.parent.broker.ledger().judge(Ok(()))?;
                weight += result.as_ref().map_or(0, Output::weight) as u64;
                if weight > memory {
                    return Err(ToolError::past_limit(
                        "the results of its calls are larger",
                        "memory",
                        memory,
                    )
                    .into());
                }
                ended.push(result);
            }
        }
        Ok(ended)
    }

    async fn call(&self, tool: &str, arguments: &str) -> Result<Output, ToolError> {
        let parsed = json::parse(arguments.as_bytes(), json::values_within(arguments.len()));
        let arguments = parsed.map_err(|error| {
            let cause = text::shorten(&error.to_string(), 300).into_owned();
            ToolError::new(
                ErrorKind::InvalidArguments,
                format!("the arguments are not usable JSON: {cause}"),
            )
        })?;
        let mut call = self.inherited_by(Call::new(tool, arguments));
        let outcome = (self.follow)(&self.parent, &mut call).await;
        self.parent.tally.note_denials(outcome.denials);
        outcome.result.inspect_err(|error| {
            let mut failures = self.failures.lock();
            failures.truncate(MAX_FAILURES - 1);
            failures.push_front(error.clone());
        })
    }

    /// Puts `call` under all that holds for this one. Cancelling this one drops it.
    fn inherited_by(&self, mut call: Call) -> Call {
        let outer = self.parent.cx.call;
        call.approver.clone_from(&outer.approver);
        call.dry_run = outer.dry_run;
        call.client.clone_from(&outer.client);
        call.run.clone_from(&outer.run);
        call.flow.clone_from(&outer.flow);
        call.allowed.clone_from(&outer.allowed);
        call.share.clone_from(&outer.share);
        call.shown.clone_from(&outer.shown);
        if outer.observer.is_none() {
            return call;
        }
        // These count against the outer call's bounds. An inner call's progress would say nothing of the whole.
        let broker = self.parent.broker.clone();
        call.observe(move |event| match event {
            CallEvent::Log { level, message, .. } => broker.reports().log(level, message),
            CallEvent::Printed(text) => broker.reports().print(Stream::Stdout, text.as_bytes()),
            _ => {}
        })
    }

    /// Gives a tool's failure the kind and the hint of the inner one that it passes on, since a guest can name no kind.
    fn explain(&self, mut error: ToolError) -> ToolError {
        let first_line =
            |error: &ToolError| error.message.lines().next().unwrap_or_default().to_owned();
        let (own, failures) = (first_line(&error), self.failures.lock());
        let is_quoted =
            |inner: &&ToolError| !first_line(inner).is_empty() && own.contains(&first_line(inner));
        let Some(inner) =
            (failures.iter().find(is_quoted)).filter(|_| error.kind == ErrorKind::Failed)
        else {
            return error;
        };
        // The other kinds would say something untrue of the outer call, such as that there is no such tool.
        use ErrorKind::{Conflict, Denied, Limit, Timeout};
        if matches!(inner.kind, Conflict | Denied | Limit | Timeout) {
            error.kind = inner.kind;
        }
        error.hint = inner
            .hint
            .clone()
            .filter(|_| inner.kind != ErrorKind::Overloaded);
        error
    }
}
