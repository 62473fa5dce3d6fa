//! Warns when the folders that a client has open, its "roots", are not in the project.
//!
//! Roots never grant anything. Some servers do follow them, so a user may expect that, and would
//! otherwise meet only denials or another project's files.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rmcp::{Peer, RoleServer};
use tokio::sync::Notify;
use toolcell_core::text;
use url::Url;

const ANSWER_WITHIN: Duration = Duration::from_secs(30);
const MAX_ROOTS: usize = 256;

/// Asks for the roots each time that `may_have_changed` is notified. It ends after one warning, or
/// when the client fails to answer.
pub(super) async fn warn_if_outside(
    project: &Path,
    peer: &Peer<RoleServer>,
    may_have_changed: &Notify,
) {
    let has_roots = peer
        .peer_info()
        .is_some_and(|client| client.capabilities.roots.is_some());
    if !has_roots {
        return;
    }
    loop {
        may_have_changed.notified().await;
        let Ok(Some(roots)) = tokio::time::timeout(ANSWER_WITHIN, real_roots(peer)).await else {
            return;
        };
        if let Some(root) = roots.iter().find(|root| !root.starts_with(project)) {
            tracing::warn!(
                "the client's root {} is outside the project {}. Roots grant nothing, and relative \
                 paths start at the project. To work there, run `toolcell mcp:config` in that \
                 directory, or allow it with `toolcell policy:grant`",
                text::one_line(&text::shorten(&root.to_string_lossy(), 1024)),
                text::one_line(&project.to_string_lossy()),
            );
            return;
        }
    }
}

/// The client's roots on this machine, with links resolved as they are in the project's path.
#[expect(deprecated, reason = "older clients still have roots")]
async fn real_roots(peer: &Peer<RoleServer>) -> Option<Vec<PathBuf>> {
    let listed = peer.list_roots().await.ok()?;
    let mut roots = Vec::new();
    for root in listed.roots.iter().take(MAX_ROOTS) {
        let url = Url::parse(&root.uri).ok();
        let local = url.filter(|url| url.scheme() == "file");
        if let Some(path) = local.and_then(|url| url.to_file_path().ok()) {
            roots.push(tokio::fs::canonicalize(&path).await.unwrap_or(path));
        }
    }
    Some(roots)
}
