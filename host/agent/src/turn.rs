//! Answers the requests of one reply, each exactly once.

use std::collections::HashSet;
use std::panic::AssertUnwindSafe;
use std::time::Instant;

use futures_util::{FutureExt, StreamExt};
use toolcell_core::{Call, CancellationToken, ErrorKind, Outcome, Tool, ToolError, text};

use crate::{Agent, Event, Part, ToolRequest, results};

const MAX_SIDE_BY_SIDE: usize = 16;

pub struct Turn<'a> {
    pub agent: &'a Agent,
    pub offered: &'a [Tool],
    pub cancel: &'a CancellationToken,
    /// Why nothing may run.
    pub refusal: Option<ToolError>,
}

impl Turn<'_> {
    /// Neighbours that cannot change anything run side by side. Any other runs alone, in its place.
    pub async fn answer(&self, requests: &[ToolRequest]) -> Vec<Part> {
        // What a tool can do now, which may be more than when the conversation began.
        let live = self.agent.toolbox.list().await.unwrap_or_default();
        let read_only: HashSet<&str> =
            live.iter().filter(|tool| tool.read_only).map(|tool| &*tool.name).collect();
        let mut results = Vec::new();
        for batch in requests.chunk_by(|a, b| read_only.contains(&*a.name) && read_only.contains(&*b.name)) {
            let answers: Vec<_> = batch.iter().map(|request| self.answer_one(request)).collect();
            results.extend(
                futures_util::stream::iter(answers).buffered(MAX_SIDE_BY_SIDE).collect::<Vec<_>>().await,
            );
        }
        results
    }

    async fn answer_one(&self, request: &ToolRequest) -> Part {
        let (emit, started) = (&self.agent.on_event, Instant::now());
        let (id, name) = (request.id.clone(), request.name.clone());
        emit(Event::ToolStart { id: id.clone(), name: name.clone(), arguments: request.arguments.clone() });
        let outcome = match self.call_for(request) {
            Ok(call) => (AssertUnwindSafe(self.agent.toolbox.call(call)).catch_unwind().await)
                .unwrap_or_else(|_| {
                    Outcome::new(Err(ToolError::new(ErrorKind::Crashed, "the tool panicked")))
                }),
            Err(error) => Outcome::new(Err(error)),
        };
        let tool = self.offered.iter().find(|tool| tool.name == request.name);
        let result = results::of(request, tool, &outcome, self.agent.max_result_bytes);
        emit(Event::ToolEnd { id, name, outcome, duration: started.elapsed() });
        Part::ToolResult(result)
    }

    fn call_for(&self, request: &ToolRequest) -> Result<Call, ToolError> {
        if self.cancel.is_cancelled() {
            return Err(ToolError::new(
                ErrorKind::Cancelled,
                "the call was not run: the user stopped this turn",
            ));
        }
        self.refusal.clone().map_or(Ok(()), Err)?;
        let Some(tool) = self.offered.iter().find(|tool| tool.name == request.name) else {
            let message =
                format!("there is no tool named `{}`", text::one_line(&text::shorten(&request.name, 128)));
            let names = || self.offered.iter().map(|tool| &*tool.name);
            let hint = match text::misspelt(&request.name, names()) {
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
        let arguments = self.agent.model.dialect().restore(tool, request.arguments.clone());
        let (emit, id, name) = (self.agent.on_event.clone(), request.id.clone(), tool.name.clone());
        let mut call = Call::new(&tool.name, arguments)
            .cancel_on(self.cancel.clone())
            .observe(move |report| emit(Event::ToolReport { id: id.clone(), name: name.clone(), report }));
        call.approver = self.agent.approver.clone();
        Ok(call)
    }
}
