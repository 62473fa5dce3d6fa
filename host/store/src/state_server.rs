//! State and open questions in Redis or Valkey, which replicas share. Everything here blocks.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use redis::{Cmd, Connection, FromRedisValue, RedisError, cmd};
use toolcell_core::config::server::shown;
use toolcell_core::{APPROVAL_LIFETIME, Error, ErrorKind, TicketStore, ToolError, text};
use url::Url;

use crate::state::RESULT_SECONDS;
use crate::{Digest, StateKey, Stored, Update};

const PREFIX: &str = "toolcell:v1";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_IDLE_CONNECTIONS: usize = 32;

/// One step, so that a result is never seen without the state that went with it.
const READ: &str = "
    local state = redis.call('HMGET', KEYS[1], 'value', 'version')
    return {state[1], state[2], KEYS[2] ~= nil and redis.call('GET', KEYS[2])}";
const COMPARE_AND_SET: &str = "
    if (redis.call('HGET', KEYS[1], 'version') or '') ~= ARGV[1] then return 0 end
    redis.call('HSET', KEYS[1], 'version', ARGV[2], 'value', ARGV[3])
    if KEYS[2] then redis.call('SET', KEYS[2], ARGV[4], 'EX', ARGV[5]) end
    return 1";

pub struct StateServer {
    client: redis::Client,
    shown: String,
    idle: Mutex<Vec<Connection>>,
}

/// Begins the name of all that one plugin keeps in one project.
fn plugin_prefix(project: &str, plugin: &str) -> String {
    format!("{PREFIX}:state:{}", Digest::of(format!("{project}\0{plugin}")).hex())
}

fn script(script: &str, key: &StateKey, idempotency_key: Option<&str>) -> Cmd {
    let name = |name: String| format!("{}:{name}", plugin_prefix(&key.project, &key.plugin));
    let names: Vec<_> = [key.name(None)]
        .into_iter()
        .chain(idempotency_key.map(|_| key.name(idempotency_key)))
        .map(name)
        .collect();
    let mut command = cmd("EVAL");
    command.arg(script).arg(names.len()).arg(names);
    command
}

impl StateServer {
    /// Connects only when it is first used, so that tools without state work while it is down.
    pub fn new(url: &Url) -> Result<Self, Error> {
        #[expect(deprecated, reason = "it is the one provider that toolcell builds")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = redis::Client::open(url.as_str())
            .map_err(|error| Error::new(format!("{}: {error}", shown(url))))?;
        Ok(Self { client, shown: shown(url), idle: Mutex::default() })
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Connection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn connection(&self) -> Result<Connection, RedisError> {
        if let Some(connection) = self.idle().pop() {
            return Ok(connection);
        }
        let connection = self.client.get_connection_with_timeout(CONNECT_TIMEOUT)?;
        connection.set_read_timeout(Some(ANSWER_TIMEOUT))?;
        connection.set_write_timeout(Some(ANSWER_TIMEOUT)).map(|()| connection)
    }

    fn send<T: FromRedisValue>(&self, mut connection: Connection, command: &Cmd) -> Result<T, RedisError> {
        let answer = command.query(&mut connection);
        let mut idle = self.idle();
        match &answer {
            // The others most likely lead to the same dead server.
            Err(_) => idle.clear(),
            Ok(_) if idle.len() < MAX_IDLE_CONNECTIONS => idle.push(connection),
            Ok(_) => {}
        }
        answer
    }

    fn unavailable(&self, error: RedisError) -> Error {
        let cause = if error.is_timeout() { "it gave no answer in time".into() } else { error.to_string() };
        let message =
            format!("the state server at {} is not available: {}", self.shown, text::one_line(&cause));
        // The audit log keeps no message, so this is how the operator learns of it.
        tracing::error!("{message}");
        Error::new(message)
    }

    /// For a command that can safely be sent twice, as it is if an idle connection has been closed.
    fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, Error> {
        let once = || self.send(self.connection()?, command);
        once()
            .or_else(|error| if error.is_timeout() { Err(error) } else { once() })
            .map_err(|error| self.unavailable(error))
    }

    pub fn get(&self, key: &StateKey, idempotency_key: Option<&str>) -> Result<Stored, Error> {
        let (value, version, result): (_, Option<Vec<u8>>, _) =
            self.query(&script(READ, key, idempotency_key))?;
        Ok(Stored { value, version: version.unwrap_or_default(), result })
    }

    /// False if the state is no longer at `version`.
    pub fn compare_and_set(
        &self,
        key: &StateKey,
        version: &[u8],
        update: &Update,
    ) -> Result<bool, ToolError> {
        // Random, so that state which was deleted and made again never has an old version.
        let mut next = [0; 16];
        getrandom::fill(&mut next).map_err(ToolError::failed)?;
        let mut command = script(COMPARE_AND_SET, key, update.result.as_ref().map(|(key, _)| &**key));
        command.arg(version).arg(&next[..]).arg(&update.value[..]);
        command.arg(update.result.as_ref().map_or(&[][..], |(_, result)| result)).arg(RESULT_SECONDS);
        self.send(self.connection().map_err(|error| self.unavailable(error))?, &command).map_err(|error| {
            if error.code().is_some() {
                return self.unavailable(error).into();
            }
            ToolError::new(
                ErrorKind::Uncertain,
                format!("the state may or may not have been stored, as {}", self.unavailable(error)),
            )
            .with_hint("a call with an idempotency key can safely be repeated")
        })
    }

    /// Deletes a plugin's state from every source, for every client.
    pub fn delete_all(&self, project: &str, plugin: &str) -> Result<(), Error> {
        let (pattern, mut cursor) = (format!("{}:*", plugin_prefix(project, plugin)), 0u64);
        loop {
            let names: Vec<String>;
            (cursor, names) =
                self.query(cmd("SCAN").arg(cursor).arg("MATCH").arg(&pattern).arg("COUNT").arg(1000))?;
            if !names.is_empty() {
                self.query::<()>(cmd("UNLINK").arg(names))?;
            }
            if cursor == 0 {
                return Ok(());
            }
        }
    }
}

impl TicketStore for StateServer {
    fn put(&self, ticket: &str, value: &[u8]) -> Result<(), Error> {
        self.query(
            cmd("SET")
                .arg(format!("{PREFIX}:ticket:{ticket}"))
                .arg(value)
                .arg("EX")
                .arg(APPROVAL_LIFETIME.as_secs()),
        )
    }

    fn take(&self, ticket: &str) -> Result<Option<Vec<u8>>, Error> {
        self.query(cmd("GETDEL").arg(format!("{PREFIX}:ticket:{ticket}")))
    }
}
