//! A loaded project as a [`Toolbox`].

use std::sync::Arc;
use std::time::Duration;

use toolcell_core::{Call, Error, Outcome, Tool, Toolbox};
use toolcell_project::Project;

use crate::context::AuditCallback;
use crate::path;

/// How often the project's files are looked at for whoever waits for the list of tools to change.
const POLL: Duration = Duration::from_millis(200);

/// A project's tools. Clones share everything, and calls may run side by side.
///
/// It follows changes to `toolcell.toml` and to unpinned plugins. It needs a Tokio runtime with I/O and time enabled.
#[derive(Clone)]
pub struct Toolcell {
    project: Arc<Project>,
    on_audit: Option<AuditCallback>,
}

impl Toolcell {
    /// For the `toolcell` command, which loads the project itself. It may change in any release.
    #[doc(hidden)]
    pub fn over(project: Arc<Project>, on_audit: Option<AuditCallback>) -> Self {
        Self { project, on_audit }
    }

    /// Plugins and tools that were left out, and files that a crash left in doubt. The text may quote a plugin, unescaped.
    pub fn warnings(&self) -> Vec<String> {
        self.project.warnings()
    }
}

#[async_trait::async_trait]
impl Toolbox for Toolcell {
    async fn list(&self) -> Result<Arc<[Tool]>, Error> {
        let snapshot = self.project.snapshot_for_listing().await;
        snapshot.check_loaded()?;
        Ok(snapshot.listed.clone())
    }

    async fn call(&self, mut call: Call) -> Outcome {
        path::call(&self.project, self.on_audit.as_ref(), &mut call).await
    }

    async fn changed(&self) {
        let known = self.project.last_snapshot().listed.clone();
        while Arc::ptr_eq(&known, &self.project.snapshot().await.listed) {
            tokio::time::sleep(POLL).await;
        }
    }
}
