//! Answers the requests of one reply.
//!
//! Each request gets exactly one result, in the order of the requests, even if its tool is unknown,
//! is not run or panics.

use std::collections::HashSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Instant;

use futures_util::{FutureExt, StreamExt};
use toolcell_core::{
    AllowedTools, Approver, Call, CancellationToken, ErrorKind, Flow, Outcome, ShownFiles, Tool,
    ToolError, Toolbox, text,
};
use toolcell_schema::dialect::Dialect;

use crate::{Event, Part, ToolRequest, results};

const MAX_SIDE_BY_SIDE: usize = 16;

pub struct Turn<'a> {
    pub toolbox: &'a dyn Toolbox,
    pub dialect: Dialect,
    pub offered: &'a [Tool],
    pub approver: Option<&'a Approver>,
    pub on_event: &'a Arc<dyn Fn(Event) + Send + Sync>,
    pub shown: &'a Arc<ShownFiles>,
    pub run: &'a str,
    pub allowed: Arc<AllowedTools>,
    pub flow: Arc<Flow>,
    pub max_result_bytes: usize,
    pub cancel: &'a CancellationToken,
    /// The error that every request gets in place of being run, once the run has used up its turns.
    pub refusal: Option<ToolError>,
}

impl Turn<'_> {
    /// Runs the requests. Consecutive requests for read-only tools run at the same time, and any
    /// other request runs alone.
    pub async fn answer(&self, requests: &[ToolRequest]) -> Vec<Part> {
        // The list is read afresh, because a tool that was read-only when the conversation began
        // may be able to write by now.
        let live = self.toolbox.list().await.unwrap_or_default();
        let read_only: HashSet<&str> = live
            .iter()
            .filter(|tool| tool.read_only)
            .map(|tool| &*tool.name)
            .collect();
        let mut results = Vec::new();
        for batch in
            requests.chunk_by(|a, b| read_only.contains(&*a.name) && read_only.contains(&*b.name))
        {
            let answers: Vec<_> = batch
                .iter()
                .map(|request| self.answer_one(request))
                .collect();
            results.extend(
                futures_util::stream::iter(answers)
                    .buffered(MAX_SIDE_BY_SIDE)
                    .collect::<Vec<_>>()
                    .await,
            );
        }
        results
    }

    async fn answer_one(&self, request: &ToolRequest) -> Part {
        let emit = self.on_event;
        let started = Instant::now();
        let id = request.id.clone();
        let name = request.name.clone();
        emit(Event::ToolStart {
            id: id.clone(),
            name: name.clone(),
            arguments: request.arguments.clone(),
        });
        let outcome = match self.call_for(request) {
            Ok(call) => (AssertUnwindSafe(self.toolbox.call(call))
                .catch_unwind()
                .await)
                .unwrap_or_else(|_| {
                    Outcome::new(Err(ToolError::new(ErrorKind::Crashed, "the tool panicked")))
                }),
            Err(error) => Outcome::new(Err(error)),
        };
        let tool = self.offered.iter().find(|tool| tool.name == request.name);
        let result = results::of(request, tool, &outcome, self.max_result_bytes);
        emit(Event::ToolEnd {
            id,
            name,
            outcome,
            duration: started.elapsed(),
        });
        Part::ToolResult(result)
    }

    fn call_for(&self, request: &ToolRequest) -> Result<Call, ToolError> {
        if self.cancel.is_cancelled() {
            return Err(ToolError::new(
                ErrorKind::Cancelled,
                "the call was not run: the user stopped this turn",
            ));
        }
        if let Some(refusal) = &self.refusal {
            return Err(refusal.clone());
        }
        let Some(tool) = self.offered.iter().find(|tool| tool.name == request.name) else {
            let message = format!(
                "there is no tool named `{}`",
                text::one_line(&text::shorten(&request.name, 128))
            );
            let names = || self.offered.iter().map(|tool| &*tool.name);
            let hint = match text::nearest(&request.name, names()) {
                Some(name) => format!("the nearest is `{name}`; call it by exactly that name"),
                None => format!(
                    "the only tools are: {}",
                    text::shorten(&names().collect::<Vec<_>>().join(", "), 2000)
                ),
            };
            return Err(ToolError::new(ErrorKind::UnknownTool, message).with_hint(hint));
        };
        if let Some(problem) = &request.problem {
            return Err(ToolError::new(
                ErrorKind::InvalidArguments,
                format!("the call was not run: {problem}"),
            ));
        }
        let arguments = self.dialect.restore(tool, request.arguments.clone());
        let emit = self.on_event.clone();
        let id = request.id.clone();
        let name = tool.name.clone();
        let mut call = Call::new(&tool.name, arguments)
            .cancel_on(self.cancel.clone())
            .observe(move |report| {
                emit(Event::ToolReport {
                    id: id.clone(),
                    name: name.clone(),
                    report,
                })
            });
        call.approver = self.approver.cloned();
        call.shown = Some(self.shown.clone());
        call.model_id = Some(request.id.clone());
        call.run = Some(self.run.to_owned());
        call.allowed = Some(self.allowed.clone());
        Ok(call.in_conversation(self.flow.clone()))
    }
}
