//! What the broker tells the rule across calls, and asks of it. The path of a call supplies the rule.

use std::ffi::OsString;
use std::path::Path;

use toolcell_core::ToolError;
use url::Url;

/// Is told of what a run learns before the tool has it, and is asked before each request. Paths are real.
#[async_trait::async_trait]
pub trait FlowWatch: Send + Sync {
    fn reads(&self, path: &Path);
    /// Each entry is a name, and whether it is a directory's.
    fn lists(&self, directory: &Path, entries: &mut dyn Iterator<Item = (&OsString, bool)>);
    fn reads_state(&self);
    /// Is told of each path that is written, made or moved to. A failure ends the call.
    fn writes(&self, path: &Path) -> Result<(), ToolError>;
    /// Is told of each file and directory that moves, those inside a directory too. A failure ends the call.
    fn moves(&self, from: &Path, to: &Path, is_dir: bool) -> Result<(), ToolError>;
    /// Whether a direct write has to ask [`Self::may_lose`] before it first replaces or removes a file.
    fn guards_losses(&self) -> bool;
    /// This may wait for a person. A yes holds for the rest of the run.
    async fn may_lose(&self, path: &Path) -> bool;
    /// `is_plain` says that the request is a GET or a HEAD with no body. This may wait for a person.
    async fn may_send(&self, method: &str, url: &Url, is_plain: bool) -> bool;
    fn gets_answer(&self, url: &Url);
}
