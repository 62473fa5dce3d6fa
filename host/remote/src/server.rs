//! A remote server as a plugin: its sessions, and each of its tools as a runner.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rmcp::model::CallToolRequestParams;
use serde_json::Value;
use toolcell_broker::{Broker, Guarantees, Runner};
use toolcell_core::{ErrorKind, Output, Owner, ToolError};
use toolcell_schema::contract::{self, Described, Listed};

use crate::errand::{Errand, Failure, MAY_HAVE_RUN};
use crate::login::Login;
use crate::session::Session;
use crate::translate;

/// How many sessions are kept with one server. The one that was used longest ago makes room.
const MAX_SESSIONS: usize = 64;

/// A session, with the revision of the grant under which it began. It is locked while one is being opened.
type Place = tokio::sync::Mutex<Option<(Arc<Session>, u64)>>;

/// Each conversation has a session of its own, since a server may remember things in it.
pub struct Server {
    login: Arc<Login>,
    places: Mutex<Vec<(Owner, Arc<Place>)>>,
}

struct RemoteTool {
    server: Arc<Server>,
    pinned: Described,
}

/// How one attempt has failed.
enum Setback {
    BeforeCall(Failure),
    InCall(Failure),
}

impl Server {
    pub fn new(login: Login) -> Self {
        Self {
            login: Arc::new(login),
            places: Mutex::default(),
        }
    }

    /// The runner for a tool, as the lock file describes it.
    pub fn runner(self: &Arc<Self>, pinned: Described) -> Arc<dyn Runner> {
        Arc::new(RemoteTool {
            server: self.clone(),
            pinned,
        })
    }

    /// Asks the server for its tools.
    pub async fn list(&self, broker: &Arc<Broker>) -> Result<Listed, ToolError> {
        let tools = self
            .visit(broker, |_, tools, _| async { Ok(tools) })
            .await?;
        let named = |tool: &Described| (tool.name.clone(), Ok(tool.clone()));
        Ok(contract::sort_out(tools.iter().map(named))?)
    }

    fn place_of(&self, owner: Owner) -> Arc<Place> {
        let mut places = self.places.lock();
        places.retain(|(owner, _)| !owner.is_gone());
        let known = places.iter().position(|(other, _)| *other == owner);
        let place = known.map(|at| places.remove(at).1).unwrap_or_default();
        if places.len() == MAX_SESSIONS {
            places.remove(0);
        }
        places.push((owner, Arc::clone(&place)));
        place
    }

    /// Does `work` in the caller's session, within the call's time. `work` is given the server's tools as they are now.
    ///
    /// A server that has forgotten the session, or wants a new token, has not acted on the request. Only then is
    /// `work` done again, and once for each.
    async fn visit<T, Work: Future<Output = Result<T, Failure>>>(
        &self,
        broker: &Arc<Broker>,
        work: impl Fn(Arc<Session>, Arc<[Described]>, Arc<Errand>) -> Work,
    ) -> Result<T, ToolError> {
        use Setback::{BeforeCall, InCall};
        let place = self.place_of(Owner::of(broker.caller()));
        let attempts = async {
            let mut token = self.login.token(broker, None).await?;
            let (mut may_rejoin, mut may_refresh) = (true, token.is_some());
            loop {
                let errand = Errand::new(broker.clone(), token.clone());
                match self.attempt(&place, errand, &work).await {
                    Ok(done) => return Ok(done),
                    Err(BeforeCall(Failure::SessionLost) | InCall(Failure::SessionLost))
                        if may_rejoin =>
                    {
                        may_rejoin = false;
                    }
                    Err(BeforeCall(Failure::Unauthorized) | InCall(Failure::Unauthorized)) => {
                        if !std::mem::take(&mut may_refresh) {
                            place.lock().await.take();
                            return Err(self.login.needed(Failure::Unauthorized));
                        }
                        token = self.login.token(broker, token.as_deref()).await?;
                    }
                    Err(BeforeCall(failure)) => return Err(failure.before_call()),
                    Err(InCall(failure)) => return Err(failure.of_call()),
                }
            }
        };
        let limits = &broker.authority().limits;
        let ended = tokio::time::timeout(limits.timeout, attempts).await;
        ended.map_err(|_| {
            let problem = format!(
                "the server did not answer within the time limit of {:?}",
                limits.timeout
            );
            ToolError::new(ErrorKind::Timeout, problem)
                .with_hint("try again later, or the user can raise its `timeout`")
        })?
    }

    async fn attempt<T, Work: Future<Output = Result<T, Failure>>>(
        &self,
        place: &Place,
        errand: Arc<Errand>,
        work: impl Fn(Arc<Session>, Arc<[Described]>, Arc<Errand>) -> Work,
    ) -> Result<T, Setback> {
        let (session, tools) = (self.prepare(place, &errand).await).map_err(Setback::BeforeCall)?;
        let done = work(session.clone(), tools, errand).await;
        if let Err(Failure::SessionLost) = done {
            let mut place = place.lock().await;
            place.take_if(|(kept, _)| Arc::ptr_eq(kept, &session));
        }
        done.map_err(Setback::InCall)
    }

    /// The session in `place`, which is opened if there is none, and the server's tools.
    async fn prepare(
        &self,
        place: &Place,
        errand: &Arc<Errand>,
    ) -> Result<(Arc<Session>, Arc<[Described]>), Failure> {
        let revision = errand.broker.authority().grant().revision;
        let mut place = place.lock().await;
        place.take_if(|(session, then)| session.is_closed() || *then != revision);
        let session = match &*place {
            Some((session, _)) => session.clone(),
            None => Session::join(&self.login.server.url, errand).await?,
        };
        *place = Some((session.clone(), revision));
        let tools = session.tools(errand).await.inspect_err(|failure| {
            // What the server remembers is worth keeping through an outage or a change of tokens.
            let may_pass = matches!(failure, Failure::Unreachable(_) | Failure::Unauthorized);
            place.take_if(|_| !may_pass);
        })?;
        Ok((session, tools))
    }
}

#[async_trait::async_trait]
impl Runner for RemoteTool {
    fn guarantees(&self) -> Guarantees {
        Guarantees::default()
    }

    async fn run(&self, arguments: Value, broker: &Arc<Broker>) -> Result<Output, ToolError> {
        let pinned = &self.pinned;
        let mut call =
            CallToolRequestParams::new(pinned.server_name.clone().unwrap_or(pinned.name.clone()));
        call.arguments = serde_json::from_value(arguments).map_err(ToolError::failed)?;
        let (call, plugin) = (&call, &broker.authority().grant().plugin);
        let was_sent = &AtomicBool::new(false);
        let calling = self
            .server
            .visit(broker, |session, tools, errand| async move {
                // Hints are not pinned, since they count for nothing.
                let is_pinned = |it: &Described| {
                    it.name == pinned.name
                        && *pinned
                            == Described {
                                effect: pinned.effect,
                                ..it.clone()
                            }
                };
                if !tools.iter().any(is_pinned) {
                    return Err(Failure::Other(withheld(plugin)));
                }
                was_sent.store(true, Ordering::Relaxed);
                session.call(call.clone(), &errand).await
            });
        let answer = calling.await.map_err(|error| {
            let is_cut_off = matches!(error.kind, ErrorKind::Timeout | ErrorKind::Limit);
            match is_cut_off && was_sent.load(Ordering::Relaxed) {
                true => error.with_hint(MAY_HAVE_RUN),
                false => error,
            }
        });
        translate::result(answer?, pinned)
    }
}

fn withheld(plugin: &str) -> ToolError {
    let problem =
        "this tool is withheld, since the server has changed or removed it after it was pinned";
    ToolError::new(ErrorKind::UnknownTool, problem).with_hint(format!(
        "only the user can review that and pin it again, with: toolcell plugin:update {plugin}"
    ))
}
