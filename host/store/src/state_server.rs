//! Keeps state, rates and open questions in Redis or Valkey, where replicas share them. Every function
//! here blocks.
//!
//! State changes only by compare-and-set. A change whose answer was lost is reported as uncertain,
//! and is never sent again.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use redis::{ClientTlsConfig, Cmd, Connection, FromRedisValue, RedisError, TlsCertificates, cmd};
use toolcell_config::server::shown;
use toolcell_core::{Error, ErrorKind, TicketStore, ToolError, text};
use url::Url;

use crate::state::{RESULT_SECONDS, owner_name};
use crate::{StateKey, Stored, Update, files};

const PREFIX: &str = "toolcell:v1";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_IDLE_CONNECTIONS: usize = 32;
/// A connection that has rested for longer is tested before it is used. Servers close idle connections after a second
/// at the soonest, and routers drop them in silence.
const TRUSTED_REST: Duration = Duration::from_millis(250);
const PING_TIMEOUT: Duration = Duration::from_millis(500);
const MAX_PEM_BYTES: u64 = 1 << 20;

/// Reads a state and a result in one step, so that a result is never seen without the state that
/// went with it.
const READ: &str = "
    local state = redis.call('HMGET', KEYS[1], 'value', 'version')
    return {state[1], state[2], KEYS[2] ~= nil and redis.call('GET', KEYS[2])}";
/// Redis never undoes what a script has written. So the result's command is first tried in a form that changes
/// nothing, and the answer says how far the script got, with the cause.
const COMPARE_AND_SET: &str = "
    local cause = ''
    local function run(...)
        local answer = redis.pcall(...)
        if type(answer) == 'table' and answer.err then cause = answer.err end
        return answer
    end
    local count = tonumber(ARGV[1])
    local result = KEYS[count + 1]
    for at = 1, count do
        local version = run('HGET', KEYS[at], 'version') or ''
        if cause ~= '' then return {'refused', cause} end
        if version ~= ARGV[3 + 2 * at] then return {'stale', ''} end
    end
    local kept = result and run('GET', result) or ''
    if result and cause == '' then run('SET', result, kept, 'XX', 'KEEPTTL') end
    for at = 1, count do
        if cause == '' then run('HSET', KEYS[at], 'version', ARGV[2], 'value', ARGV[4 + 2 * at]) end
        if cause ~= '' then return {at == 1 and 'refused' or 'partial', cause} end
    end
    if result then run('SET', result, ARGV[3], 'EX', ARGV[4]) end
    return {cause == '' and 'stored' or 'partial', cause}";
/// The errors with which a server turns a script away before running it.
const NOT_RUN: [&str; 14] = [
    "ASK",
    "BUSY",
    "CLUSTERDOWN",
    "CROSSSLOT",
    "LOADING",
    "MASTERDOWN",
    "MISCONF",
    "MOVED",
    "NOAUTH",
    "NOPERM",
    "NOREPLICAS",
    "OOM",
    "READONLY",
    "TRYAGAIN",
];
/// Replaces an empty result, which is a claim, and leaves any other.
const SETTLE: &str = "
    if (redis.call('GET', KEYS[1]) or '') ~= '' then return end
    if ARGV[1] == '' then redis.call('DEL', KEYS[1]) else redis.call('SET', KEYS[1], ARGV[1], 'EX', ARGV[2]) end";

/// Counts a call against a rate. The key holds the time at which the caller's whole allowance is back, and expires then.
/// All times are in microseconds: now, what one call costs, and the rate's period.
const SPEND: &str = "
    local now = tonumber(ARGV[1])
    local rested = math.max(tonumber(redis.call('GET', KEYS[1]) or 0), now) + tonumber(ARGV[2])
    if rested - now > tonumber(ARGV[3]) then return 0 end
    redis.call('SET', KEYS[1], string.format('%.0f', rested), 'PX', string.format('%.0f', (rested - now) / 1000 + 1))
    return 1";

pub struct StateServer {
    client: redis::Client,
    /// The server's URL as messages show it.
    shown: String,
    /// The files of the client's certificate and of its key. Each connection reads them, so they can be renewed.
    identity: Option<[PathBuf; 2]>,
    /// The open connections, each with the time of its last answer.
    idle: Mutex<Vec<(Connection, Instant)>>,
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

fn script(script: &str, names: Vec<String>) -> Cmd {
    let mut command = cmd("EVAL");
    command.arg(script).arg(names.len()).arg(names);
    command
}

/// Whether the server still answers on `connection`. A refusal is an answer too.
fn is_alive(connection: &mut Connection) -> bool {
    let answer = (connection.set_read_timeout(Some(PING_TIMEOUT)))
        .and_then(|()| cmd("PING").exec(connection));
    answer.map_or_else(|error| error.code() == Some("NOPERM"), |()| true)
        && connection.set_read_timeout(Some(ANSWER_TIMEOUT)).is_ok()
}

fn read_pem(file: &Path) -> Result<Vec<u8>, RedisError> {
    files::read_at_most(file, MAX_PEM_BYTES).map_err(|error| {
        std::io::Error::other(files::cannot("read", file)(error).to_string()).into()
    })
}

impl StateServer {
    /// Makes a client that connects only when it is first used, so that tools without state work
    /// while the server is down. `identity` is the files of a client certificate and of its key.
    pub fn new(url: &Url, identity: Option<[PathBuf; 2]>) -> Result<Self, Error> {
        #[expect(deprecated, reason = "it is the one provider that toolcell builds")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = redis::Client::open(url.as_str())
            .map_err(|error| Error::new(format!("{}: {error}", shown(url))))?;
        Ok(Self {
            client,
            shown: shown(url),
            identity,
            idle: Mutex::default(),
        })
    }

    fn connection(&self) -> Result<Connection, RedisError> {
        let kept = self.idle.lock().pop();
        if let Some((mut connection, answered)) = kept {
            if answered.elapsed() < TRUSTED_REST || is_alive(&mut connection) {
                return Ok(connection);
            }
            // The others have rested for even longer.
            self.idle.lock().clear();
        }
        let connection = self
            .client_with_identity()?
            .get_connection_with_timeout(CONNECT_TIMEOUT)?;
        connection.set_read_timeout(Some(ANSWER_TIMEOUT))?;
        connection
            .set_write_timeout(Some(ANSWER_TIMEOUT))
            .map(|()| connection)
    }

    fn client_with_identity(&self) -> Result<redis::Client, RedisError> {
        let Some([certificate, key]) = &self.identity else {
            return Ok(self.client.clone());
        };
        let certificates = TlsCertificates {
            client_tls: Some(ClientTlsConfig {
                client_cert: read_pem(certificate)?,
                client_key: read_pem(key)?,
            }),
            root_cert: None,
        };
        redis::Client::build_with_tls(self.client.get_connection_info().clone(), certificates)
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
            Ok(_) if idle.len() < MAX_IDLE_CONNECTIONS => idle.push((connection, Instant::now())),
            Ok(_) => {}
        }
        answer
    }

    fn unavailable(&self, error: RedisError) -> Error {
        let cause = error.to_string();
        if error.is_timeout() {
            self.failure("it gave no answer in time")
        } else if cause.contains("CertificateRequired") {
            self.failure(
                "it demands a client certificate; set TOOLCELL_STATE_CERT_FILE and TOOLCELL_STATE_KEY_FILE",
            )
        } else {
            self.failure(&cause)
        }
    }

    fn failure(&self, cause: &str) -> Error {
        let message = format!(
            "the state server at {} is not available: {}",
            self.shown,
            text::one_line(cause)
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
        let mut names = vec![state_name(key)];
        names.extend(idempotency_key.map(|it| result_name(key, it)));
        let (value, version, result): (_, Option<Vec<u8>>, _) = self.query(&script(READ, names))?;
        Ok(Stored {
            value,
            version: version.unwrap_or_default(),
            result,
        })
    }

    /// Stores `update` if the state is still at `version`, and returns whether it was.
    pub fn compare_and_set(&self, updates: &[Update]) -> Result<bool, ToolError> {
        // The new version is random, so that state which was deleted and made again never has an
        // old version.
        let mut next = [0; 16];
        getrandom::fill(&mut next).map_err(ToolError::failed)?;
        let kept = (updates.iter()).find_map(|it| Some((&it.key, it.result.as_ref()?)));
        let mut names = Vec::from_iter(updates.iter().map(|update| state_name(&update.key)));
        names.extend(kept.map(|(key, (idempotency_key, _))| result_name(key, idempotency_key)));
        let mut command = script(COMPARE_AND_SET, names);
        let result = kept.map_or(&[][..], |(_, (_, result))| result);
        (command.arg(updates.len()).arg(&next[..]))
            .arg(result)
            .arg(RESULT_SECONDS);
        for update in updates {
            command.arg(&update.version[..]).arg(&update.value[..]);
        }
        let uncertain = |cause: Error| {
            ToolError::new(
                ErrorKind::Uncertain,
                format!("the state may or may not have been stored, as {cause}"),
            )
        };
        let connection = self.connection().map_err(|error| self.unavailable(error))?;
        let (reached, cause): (String, String) =
            self.send(connection, &command).map_err(|error| {
                if error.code().is_some_and(|code| NOT_RUN.contains(&code)) {
                    return self.unavailable(error).into();
                }
                uncertain(self.unavailable(error))
                    .with_hint("a call with an idempotency key can safely be repeated")
            })?;
        match reached.as_str() {
            "stored" => Ok(true),
            "stale" => Ok(false),
            "refused" => Err(self.failure(&cause).into()),
            _ => Err(uncertain(self.failure(&cause))),
        }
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
            key: to.clone(),
            version: Vec::new(),
            value,
            result: None,
        };
        self.compare_and_set(&[update])
            .map_err(|error| Error::new(error.message))?;
        self.query::<()>(cmd("UNLINK").arg(state_name(from)))?;
        Ok(true)
    }

    /// Counts one call against the rate of this `name`, which allows `count` in `period`. False if it has no room.
    pub fn spend(&self, name: &str, count: u32, period: Duration) -> Result<bool, Error> {
        // This machine's clock is used, so that the server's user needs no further command.
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let times = [now, period / count, period].map(|time| time.as_micros().to_string());
        self.query(script(SPEND, vec![format!("{PREFIX}:rate:{name}")]).arg(&times))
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
    fn put(&self, ticket: &str, value: &[u8], lifetime: Duration) -> Result<(), Error> {
        self.query(
            cmd("SET")
                .arg(format!("{PREFIX}:ticket:{ticket}"))
                .arg(value)
                .arg("EX")
                .arg(lifetime.as_secs()),
        )
    }

    fn take(&self, ticket: &str) -> Result<Option<Vec<u8>>, Error> {
        self.query(cmd("GETDEL").arg(format!("{PREFIX}:ticket:{ticket}")))
    }
}
