//! Follows one call for the rule across calls: exposes its conversation, marks what it writes, and holds its requests back.
//!
//! The rule itself is `toolcell_policy::flow`. `arrival` makes a call's [`Watch`], and the broker tells that what the tool
//! reads, writes and sends. `inquiry` asks a person: before the run about its arguments, during it about a request, and
//! after it about its changes.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use toolcell_broker::{FlowWatch, Footprint};
use toolcell_core::{Effect, Error, Fact, Flow, Returns, Standing, ToolError, text};
use toolcell_policy::Authority;
use toolcell_policy::flow::{Concern, FileChanges, FlowRules, Judge, ToolFlow};
use toolcell_store::{Clearings, LoadedMarks, Markable, Marks};
use url::Url;

/// A request or a direct write that waits for a person. It goes on only if the sender is used.
pub type Held = (Vec<Concern>, oneshot::Sender<()>);

pub struct Watch {
    pub flow: Arc<Flow>,
    /// The conversation as it stood when the call arrived.
    pub arrival: Standing,
    pub tool: String,
    pub judged: Arc<ToolFlow>,
    pub rules: Arc<FlowRules>,
    pub authority: Arc<Authority>,
    pub marks: Arc<Marks>,
    pub clearings: Arc<Clearings>,
    pub state: Vec<Markable>,
    /// Where held-back moves have taken strangers' text. The calls of a transaction share it.
    pub carried: Arc<Mutex<BTreeSet<PathBuf>>>,
    pub so_far: Mutex<SoFar>,
}

/// What the call itself has done.
#[derive(Default)]
pub struct SoFar {
    is_private: bool,
    has_exposed: bool,
    /// How it has exposed its conversation, if it was the first to.
    pub first_exposure: Option<String>,
    /// Whether it has sent or written something that must not be repeated.
    pub has_acted: bool,
    /// What it has written directly while clean, which is marked if it then exposes its conversation.
    written: BTreeSet<PathBuf>,
    /// Why those could not be marked.
    unmarked: Option<Error>,
    /// What a person has allowed for this call.
    pub allowed: HashSet<String>,
    pub held: Option<mpsc::Sender<Held>>,
}

fn cannot_mark(error: Error) -> ToolError {
    ToolError::failed(format!(
        "what may hold strangers' text has to be marked, and cannot be: {error}"
    ))
    .with_hint("only the user can mend that")
}

impl Watch {
    /// `may_be_private` counts the call as private by what it could read, for a question that comes before it runs.
    pub fn judge(&self, may_be_private: bool) -> Judge<'_> {
        let mut standing = self.arrival.clone();
        standing.is_private |= may_be_private || self.so_far.lock().is_private;
        // The calls that this one has made may have arrived later than it, and their changes are committed with it.
        if self.authority.grant().calls.is_caller {
            standing.exposed_by = standing.exposed_by.or(self.flow.standing().exposed_by);
        }
        Judge {
            rules: &self.rules,
            tool: &self.judged,
            flow: &self.flow,
            standing,
        }
    }

    /// Notes what running the tool means by itself, before anything that it reports can reach the caller.
    pub fn begin_run(&self, arguments: &Value) {
        if !self.judged.sends_to.is_empty() {
            let urls = self.judge(false).urls_read(arguments);
            urls.into_iter()
                .for_each(|url| _ = self.flow.note(Fact::Read(url.into())));
        }
        if self.judged.returns == Some(Returns::Outside) {
            self.expose(|| "returned text from outside".into());
        }
        if !self.judged.is_sandboxed || !self.authority.env.is_empty() {
            self.note_private();
        }
    }

    /// Fails if the call has written strangers' text that has no mark.
    pub fn end_run(&self) -> Result<(), ToolError> {
        self.so_far
            .lock()
            .unmarked
            .take()
            .map_or(Ok(()), |error| Err(cannot_mark(error)))
    }

    pub fn first_exposure(&self) -> Option<String> {
        self.so_far.lock().first_exposure.clone()
    }

    /// Whether the call could come to be asked about while its tool runs.
    pub fn may_be_held(&self) -> bool {
        let acts_at_once = || self.authority.is_open_world() || self.authority.writes_directly();
        self.judged.is_sandboxed && self.arrival.exposed_by.is_some() && acts_at_once()
    }

    /// Whether what the call writes may hold strangers' text.
    pub fn is_tainted(&self) -> bool {
        self.arrival.exposed_by.is_some()
            || self.so_far.lock().has_exposed
            || self.flow.is_exposed()
    }

    /// Marks what a commit is about to put in place. `footprint` is None if the call is not tainted.
    pub async fn mark(&self, footprint: Option<Footprint>) -> Result<(), ToolError> {
        let Footprint { paths, states, .. } = footprint.unwrap_or_default();
        let mut wanted = Vec::from_iter(
            paths
                .iter()
                .chain(&*self.carried.lock())
                .map(|it| Markable::path(it)),
        );
        wanted.extend(
            states
                .iter()
                .map(|key| Markable::state(&key.project, &key.plugin)),
        );
        if wanted.is_empty() {
            return Ok(());
        }
        let marks = self.marks.clone();
        let added = tokio::task::spawn_blocking(move || marks.add(wanted, true)).await;
        added.map_err(ToolError::failed)?.map_err(cannot_mark)
    }

    pub fn note_private(&self) {
        if !std::mem::replace(&mut self.so_far.lock().is_private, true) {
            self.flow.note(Fact::Private);
        }
    }

    /// `how` follows the tool's name in a sentence.
    pub fn expose(&self, how: impl FnOnce() -> String) {
        let mut so_far = self.so_far.lock();
        if std::mem::replace(&mut so_far.has_exposed, true) {
            return;
        }
        // A clearing from before this moment must not be taken for a later one.
        self.flow.catch_up(|| self.clearings.latest());
        if so_far.is_private {
            self.flow.note(Fact::Private);
        }
        let how = format!("`{}` {}", self.tool, text::shorten(&how(), 300));
        let is_first =
            self.flow.note(Fact::Exposed(how.clone())) && self.arrival.exposed_by.is_none();
        so_far.first_exposure = is_first.then_some(how);
        if !so_far.written.is_empty() {
            let written = so_far.written.iter().map(|it| Markable::path(it)).collect();
            so_far.unmarked = self.marks.add(written, false).err();
        }
    }

    /// Why the file or folder at `path` holds strangers' text, if it does.
    fn holds_outside_text(&self, path: &Path, is_dir: bool) -> Option<String> {
        if self.rules.outside.covers(path, is_dir) {
            return Some("is under `outside`".into());
        }
        if self.carried.lock().contains(path) {
            return Some("was moved from such text".into());
        }
        self.why_marked(|marks| !marks.is_empty() && marks.has(&Markable::path(path)))
    }

    fn why_marked(&self, is_marked: impl FnOnce(&LoadedMarks) -> bool) -> Option<String> {
        match self.marks.ask(is_marked) {
            Ok(is_marked) => is_marked.then(|| "an exposed conversation wrote".into()),
            Err(error) => Some(format!("may be marked: {error}")),
        }
    }

    /// Exposes the conversation if `path` holds strangers' text, and says whether it does.
    fn expose_by(&self, verb: &str, path: &Path, is_dir: bool) -> bool {
        let Some(why) = self.holds_outside_text(path, is_dir) else {
            return false;
        };
        self.expose(|| format!("{verb} {}, which {why}", self.shown(path)));
        true
    }

    fn shown(&self, path: &Path) -> String {
        let in_project = path.strip_prefix(&self.authority.files.grant().root);
        in_project.unwrap_or(path).display().to_string()
    }

    /// Whether there is no point in looking at what else the call reads.
    fn is_exposed_already(&self) -> bool {
        self.so_far.lock().has_exposed
            || (self.arrival.exposed_by.is_some() && !self.arrival.is_unseen)
    }

    /// Holds an operation back until a person has allowed it.
    async fn wait_for_yes(&self, concerns: Vec<Concern>) -> Option<()> {
        let (yes, answer) = oneshot::channel();
        let held = self.so_far.lock().held.clone()?;
        held.send((concerns, yes)).await.ok()?;
        answer.await.ok()
    }
}

#[async_trait::async_trait]
impl FlowWatch for Watch {
    fn reads(&self, path: &Path) {
        self.note_private();
        if !self.is_exposed_already() {
            self.expose_by("read", path, false);
        }
    }

    /// A name can hold strangers' text too.
    fn lists(&self, directory: &Path, entries: &mut dyn Iterator<Item = (&OsString, bool)>) {
        self.note_private();
        if self.is_exposed_already() || self.expose_by("listed", directory, true) {
            return;
        }
        let may_have_some = !self.rules.config.outside.is_empty()
            || !self.carried.lock().is_empty()
            || self
                .why_marked(|marks| marks.has_below(&Markable::path(directory)))
                .is_some();
        for (name, is_dir) in entries.take_while(|_| may_have_some) {
            // A name that the operator has written in `outside` is no stranger's.
            let mut written = self
                .rules
                .config
                .outside
                .iter()
                .flat_map(|it| it.split('/'));
            if !written.any(|it| name == it)
                && self.expose_by("listed", &directory.join(name), is_dir)
            {
                return;
            }
        }
    }

    fn reads_state(&self) {
        self.note_private();
        if !self.is_exposed_already()
            && let Some(why) = self.why_marked(|marks| self.state.iter().any(|it| marks.has(it)))
        {
            self.expose(|| format!("read its state, which {why}"));
        }
    }

    fn writes(&self, path: &Path) -> Result<(), ToolError> {
        if !self.authority.direct_writes {
            return Ok(());
        }
        let mut so_far = self.so_far.lock();
        so_far.has_acted = true;
        if !(so_far.has_exposed || self.arrival.exposed_by.is_some()) {
            so_far.written.insert(path.to_owned());
            return Ok(());
        }
        self.marks
            .add(vec![Markable::path(path)], false)
            .map_err(cannot_mark)
    }

    fn moves(&self, from: &Path, to: &Path, is_dir: bool) -> Result<(), ToolError> {
        if self.holds_outside_text(from, is_dir).is_none() {
            return Ok(());
        }
        if self.authority.direct_writes {
            return self
                .marks
                .add(vec![Markable::path(to)], false)
                .map_err(cannot_mark);
        }
        self.carried.lock().insert(to.to_owned());
        Ok(())
    }

    fn guards_losses(&self) -> bool {
        self.judge(false).changes(FileChanges::LoseFiles).is_some()
    }

    async fn may_lose(&self, path: &Path) -> bool {
        let concern = Concern::LosesFiles(Some(self.shown(path)));
        self.wait_for_yes(vec![concern]).await.is_some()
    }

    async fn may_send(&self, method: &str, url: &Url, is_plain: bool) -> bool {
        if self
            .authority
            .secrets
            .iter()
            .any(|secret| secret.goes_to(url))
        {
            self.note_private();
        }
        let granted = &self.authority.grant().http.rules;
        let concerns = self.judge(false).request(method, url, is_plain, granted);
        if !concerns.is_empty() && self.wait_for_yes(concerns).await.is_none() {
            return false;
        }
        if is_plain {
            self.flow.note(Fact::Read(url.to_string()));
        }
        self.so_far.lock().has_acted |= self.judged.effect_of_request(is_plain) != Effect::Read;
        true
    }

    fn gets_answer(&self, url: &Url) {
        if self.judged.returns != Some(Returns::Own) {
            // A query can hold what the audit log leaves out.
            self.expose(|| {
                format!(
                    "got an answer from {}{}",
                    url.origin().ascii_serialization(),
                    url.path()
                )
            });
        }
    }
}
