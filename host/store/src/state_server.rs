//! Keeps state and open questions in Redis or Valkey, where replicas share them. Every function
//! here blocks.
//!
//! State changes only by compare-and-set. A change whose answer was lost is reported as uncertain,
//! and is never sent again.

use std::time::Duration;

use parking_lot::Mutex;
use redis::{Cmd, Connection, FromRedisValue, RedisError, cmd};
use toolcell_config::server::shown;
use toolcell_core::{APPROVAL_LIFETIME, Error, ErrorKind, TicketStore, ToolError, text};
use url::Url;

use crate::state::{RESULT_SECONDS, owner_name};
use crate::{StateKey, Stored, Update};

const PREFIX: &str = "toolcell:v1";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_IDLE_CONNECTIONS: usize = 32;

/// Reads a state and a result in one step, so that a result is never seen without the state that
/// went with it.
const READ: &str = "
    local state = redis.call('HMGET', KEYS[1], 'value', 'version')
    return {state[1], state[2], KEYS[2] ~= nil and redis.call('GET', KEYS[2])}";
const COMPARE_AND_SET: &str = "
    if (redis.call('HGET', KEYS[1], 'version') or '') ~= ARGV[1] then return 0 end
    redis.call('HSET', KEYS[1], 'version', ARGV[2], 'value', ARGV[3])
    if KEYS[2] then redis.call('SET', KEYS[2], ARGV[4], 'EX', ARGV[5]) end
    return 1";
/// Replaces an empty result, which is a claim, and leaves any other.
const SETTLE: &str = "
    if (redis.call('GET', KEYS[1]) or '') ~= '' then return end
    if ARGV[1] == '' then redis.call('DEL', KEYS[1]) else redis.call('SET', KEYS[1], ARGV[1], 'EX', ARGV[2]) end";

pub struct StateServer {
    client: redis::Client,
    /// The server's URL as messages show it.
    shown: String,
    idle: Mutex<Vec<Connection>>,
}

/// The start of the name of everything that one plugin keeps in one project.
fn plugin_prefix(project: &str, plugin: &str) -> String {
    format!("{PREFIX}:state:{}", owner_name(project, plugin))
}

fn state_name(key: &StateKey) -> String {
    format!(
        "{}:{}",
        plugin_prefix(&key.project, &key.plugin),
        key.name(None)
    )
}

/// A server in cluster mode lets a script use two keys only if they hash alike. It hashes what stands in
/// braces, or else the whole name, so a result carries its state's whole name in braces.
fn result_name(key: &StateKey, idempotency_key: &str) -> String {
    let prefix = plugin_prefix(&key.project, &key.plugin);
    format!(
        "{prefix}:{{{}}}:{}",
        state_name(key),
        key.name(Some(idempotency_key))
    )
}

fn script(script: &str, key: &StateKey, idempotency_key: Option<&str>) -> Cmd {
    let mut names = vec![state_name(key)];
    names.extend(idempotency_key.map(|idempotency_key| result_name(key, idempotency_key)));
    let mut command = cmd("EVAL");
    command.arg(script).arg(names.len()).arg(names);
    command
}

impl StateServer {
    /// Makes a client that connects only when it is first used, so that tools without state work
    /// while the server is down.
    pub fn new(url: &Url) -> Result<Self, Error> {
        #[expect(deprecated, reason = "it is the one provider that toolcell builds")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = redis::Client::open(url.as_str())
            .map_err(|error| Error::new(format!("{}: {error}", shown(url))))?;
        Ok(Self {
            client,
            shown: shown(url),
            idle: Mutex::default(),
        })
    }

    fn connection(&self) -> Result<Connection, RedisError> {
        if let Some(connection) = self.idle.lock().pop() {
            return Ok(connection);
        }
        let connection = self.client.get_connection_with_timeout(CONNECT_TIMEOUT)?;
        connection.set_read_timeout(Some(ANSWER_TIMEOUT))?;
        connection
            .set_write_timeout(Some(ANSWER_TIMEOUT))
            .map(|()| connection)
    }

    fn send<T: FromRedisValue>(
        &self,
        mut connection: Connection,
        command: &Cmd,
    ) -> Result<T, RedisError> {
        let answer = command.query(&mut connection);
        let mut idle = self.idle.lock();
        match &answer {
            // The idle connections most likely lead to the same dead server.
            Err(_) => idle.clear(),
            Ok(_) if idle.len() < MAX_IDLE_CONNECTIONS => idle.push(connection),
            Ok(_) => {}
        }
        answer
    }

    fn unavailable(&self, error: RedisError) -> Error {
        let cause = if error.is_timeout() {
            "it gave no answer in time".into()
        } else {
            error.to_string()
        };
        let message = format!(
            "the state server at {} is not available: {}",
            self.shown,
            text::one_line(&cause)
        );
        // The audit log keeps no message, so this is how the operator learns of it.
        tracing::error!("{message}");
        Error::new(message)
    }

    /// Sends a command that is safe to send twice. It is sent again after any failure but a
    /// timeout, since an idle connection may have been closed.
    fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, Error> {
        let once = || self.send(self.connection()?, command);
        once()
            .or_else(|error| {
                if error.is_timeout() {
                    Err(error)
                } else {
                    once()
                }
            })
            .map_err(|error| self.unavailable(error))
    }

    pub fn get(&self, key: &StateKey, idempotency_key: Option<&str>) -> Result<Stored, Error> {
        let (value, version, result): (_, Option<Vec<u8>>, _) =
            self.query(&script(READ, key, idempotency_key))?;
        Ok(Stored {
            value,
            version: version.unwrap_or_default(),
            result,
        })
    }

    /// Stores `update` if the state is still at `version`, and returns whether it was.
    pub fn compare_and_set(
        &self,
        key: &StateKey,
        version: &[u8],
        update: &Update,
    ) -> Result<bool, ToolError> {
        // The new version is random, so that state which was deleted and made again never has an
        // old version.
        let mut next = [0; 16];
        getrandom::fill(&mut next).map_err(ToolError::failed)?;
        let mut command = script(
            COMPARE_AND_SET,
            key,
            update.result.as_ref().map(|(key, _)| &**key),
        );
        command.arg(version).arg(&next[..]).arg(&update.value[..]);
        command
            .arg(update.result.as_ref().map_or(&[][..], |(_, result)| result))
            .arg(RESULT_SECONDS);
        self.send(
            self.connection().map_err(|error| self.unavailable(error))?,
            &command,
        )
        .map_err(|error| {
            if error.code().is_some() {
                return self.unavailable(error).into();
            }
            ToolError::new(
                ErrorKind::Uncertain,
                format!(
                    "the state may or may not have been stored, as {}",
                    self.unavailable(error)
                ),
            )
            .with_hint("a call with an idempotency key can safely be repeated")
        })
    }

    pub fn result(&self, key: &StateKey, idempotency_key: &str) -> Result<Option<Vec<u8>>, Error> {
        if let Some(result) = self.query(cmd("GET").arg(result_name(key, idempotency_key)))? {
            return Ok(Some(result));
        }
        // Release 0.1 kept results under this name.
        let prefix = plugin_prefix(&key.project, &key.plugin);
        self.query(cmd("GET").arg(format!("{prefix}:{}", key.name(Some(idempotency_key)))))
    }

    /// Claims an idempotency key, with an empty result. False if it has a claim or a result already.
    pub fn claim_result(&self, key: &StateKey, idempotency_key: &str) -> Result<bool, Error> {
        let name = result_name(key, idempotency_key);
        let answer: Option<String> = self.query(
            cmd("SET")
                .arg(name)
                .arg("")
                .arg("NX")
                .arg("EX")
                .arg(RESULT_SECONDS),
        )?;
        Ok(answer.is_some())
    }

    /// Puts `result` in the place of a claim or, with none, frees the key. A result that is there stays.
    pub fn settle_result(
        &self,
        key: &StateKey,
        idempotency_key: &str,
        result: Option<&[u8]>,
    ) -> Result<(), Error> {
        let mut command = cmd("EVAL");
        command
            .arg(SETTLE)
            .arg(1)
            .arg(result_name(key, idempotency_key));
        self.query(command.arg(result.unwrap_or_default()).arg(RESULT_SECONDS))
    }

    /// Moves the state at `from` to `to`, unless `to` has some by now. False if there was none to move.
    pub fn move_state(&self, from: &StateKey, to: &StateKey) -> Result<bool, Error> {
        let Some(value) = self.get(from, None)?.value else {
            return Ok(false);
        };
        // The two names hash differently, so this cannot be one step. A crash in between leaves a spare copy.
        let update = Update {
            value,
            result: None,
        };
        self.compare_and_set(to, &[], &update)
            .map_err(|error| Error::new(error.message))?;
        self.query::<()>(cmd("UNLINK").arg(state_name(from)))?;
        Ok(true)
    }

    /// Whether a plugin has state or a kept result, from any source and for any client.
    pub fn has_any(&self, project: &str, plugin: &str) -> Result<bool, Error> {
        Ok(!self.names(project, plugin)?.is_empty())
    }

    /// Deletes a plugin's state and kept results, from every source and for every client.
    pub fn delete_all(&self, project: &str, plugin: &str) -> Result<(), Error> {
        // A server in cluster mode refuses one command for names that hash differently.
        self.names(project, plugin)?
            .iter()
            .try_for_each(|name| self.query(cmd("UNLINK").arg(name)))
    }

    fn names(&self, project: &str, plugin: &str) -> Result<Vec<String>, Error> {
        let pattern = format!("{}:*", plugin_prefix(project, plugin));
        let mut names = Vec::new();
        let mut cursor = 0u64;
        loop {
            let (next, page): (u64, Vec<String>) = self.query(
                cmd("SCAN")
                    .arg(cursor)
                    .arg("MATCH")
                    .arg(&pattern)
                    .arg("COUNT")
                    .arg(1000),
            )?;
            names.extend(page);
            cursor = next;
            if cursor == 0 {
                return Ok(names);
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
