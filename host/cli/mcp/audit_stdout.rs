//! `--audit-stdout`. A thread prints the records, so a reader that stops holds up the calls and nothing else.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use tokio::sync::watch;
use toolcell::{AuditRecord, Call, Error, ErrorKind, Outcome, Tool, ToolError, Toolbox, Toolcell};
use toolcell_project::Project;

use crate::print;

/// How long a call waits for the records before it to be printed, and then for its own.
const PATIENCE: Duration = Duration::from_secs(60);
/// How long the end of the server waits for the last records.
const LAST_PATIENCE: Duration = Duration::from_secs(1);

/// A project's tools, whose calls wait for their records to be printed. No call starts while one is stuck, so the
/// queue holds no more records than there were calls running.
pub struct PrintingTools {
    tools: Toolcell,
    queued: Arc<AtomicU64>,
    printed: watch::Receiver<u64>,
}

impl PrintingTools {
    pub fn new(project: Arc<Project>) -> Result<Self, Error> {
        let (queue, records) = mpsc::channel::<AuditRecord>();
        let (count_printed, printed) = watch::channel(0);
        let printing = std::thread::Builder::new().spawn(move || {
            for record in records {
                // The audit log has the record even if stdout is closed.
                let _ = print::json_line(&record);
                count_printed.send_modify(|count| *count += 1);
            }
        });
        printing.map_err(|error| Error::io("cannot start to print audit records", error))?;
        let queued = Arc::new(AtomicU64::new(0));
        let count_queued = queued.clone();
        let on_audit = move |record: &AuditRecord| {
            count_queued.fetch_add(1, Ordering::SeqCst);
            let _ = queue.send(record.clone());
        };
        Ok(Self {
            tools: Toolcell::over(project, Some(Arc::new(on_audit))),
            queued,
            printed,
        })
    }

    /// Waits until every record so far has been printed, and says whether that took less than `patience`.
    async fn catch_up(&self, patience: Duration) -> bool {
        let queued = self.queued.load(Ordering::SeqCst);
        let mut printed = self.printed.clone();
        let waiting = printed.wait_for(|printed| *printed >= queued);
        tokio::time::timeout(patience, waiting).await.is_ok()
    }

    pub async fn finish(&self) {
        self.catch_up(LAST_PATIENCE).await;
    }
}

#[async_trait::async_trait]
impl Toolbox for PrintingTools {
    async fn list(&self) -> Result<Arc<[Tool]>, Error> {
        self.tools.list().await
    }

    async fn call(&self, call: Call) -> Outcome {
        let cancel = call.cancel.clone().unwrap_or_default();
        let catch_up = || cancel.run_until_cancelled(self.catch_up(PATIENCE));
        if catch_up().await != Some(true) {
            let problem = "nothing reads the audit records on the server's stdout";
            let error = ToolError::new(ErrorKind::Overloaded, problem);
            return Outcome::new(Err(error.with_hint("nothing was run; try again later")));
        }
        let outcome = self.tools.call(call).await;
        catch_up().await;
        outcome
    }

    async fn changed(&self) {
        self.tools.changed().await;
    }
}
