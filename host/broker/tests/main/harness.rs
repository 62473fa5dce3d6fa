//! A temporary project with brokers for it, and a loopback server.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use toolcell_broker::files::{Base, Descriptor, FileError, Journals, OpenFile, OpenOptions};
use toolcell_broker::http::{RequestError, Timeouts};
use toolcell_broker::state::{StatePlace, States};
use toolcell_broker::{Broker, Ledger, Reports, Services};
use toolcell_core::{Caller, Capability, Cause, Denial, Limits};
use toolcell_policy::{
    Access, Anchors, Authority, DenyRules, FileGrant, Grant, GrantedPath, HttpGrant, PathEntry,
};
use toolcell_store::{Home, StateStore};

pub struct Project {
    pub root: PathBuf,
    pub states: States,
    home: Home,
    services: Arc<Services>,
    _directory: tempfile::TempDir,
}

impl Project {
    /// Makes a project in which each of `files` holds the line `old`.
    pub fn with(files: &[&str]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let top = directory.path().canonicalize().unwrap();
        let root = top.join("project");
        fs::create_dir(&root).unwrap();
        for file in files.iter().map(|file| root.join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "old\n").unwrap();
        }
        let home = Home::under(&top.join("home")).unwrap();
        let store = Arc::new(StateStore::new(&home));
        let journals = Arc::new(Journals::new(&home, store.clone()));
        let services = Arc::new(Services {
            journals,
            clients: Arc::default(),
        });
        Self {
            root,
            states: States::new(store),
            home,
            services,
            _directory: directory,
        }
    }

    /// A grant of `paths`, with a deny rule for `*.db`.
    pub fn grant(&self, paths: &[(Access, &str)]) -> Grant {
        let granted = |(access, path): &(Access, &str)| {
            let named: PathBuf = self.root.join(path).components().collect();
            let entry = PathEntry::new(*access, named.clone(), &[], &self.root);
            GrantedPath {
                entry,
                named,
                links: Vec::new(),
            }
        };
        let anchors = Anchors {
            root: &self.root,
            home: None,
            real: &std::path::Path::to_owned,
        };
        let files = FileGrant {
            root: self.root.clone(),
            paths: paths.iter().map(granted).collect(),
            deny: DenyRules::new(&["*.db".into()], &anchors).unwrap(),
            ..FileGrant::default()
        };
        Grant {
            files: Arc::new(files),
            ..Grant::default()
        }
    }

    /// A grant to write the whole project, and to keep state.
    pub fn full_grant(&self) -> Grant {
        Grant {
            state: true,
            ..self.grant(&[(Access::Write, ".")])
        }
    }

    /// The broker for one run, with the plugin's state open if `authority` has state.
    pub async fn broker(&self, authority: Authority) -> Arc<Broker> {
        self.broker_for(None, authority).await
    }

    pub async fn broker_for(&self, caller: Option<Caller>, authority: Authority) -> Arc<Broker> {
        let mut state = None;
        if let Some(access) = authority.state {
            let opened =
                self.states
                    .open(StatePlace::default(), access, None, Duration::from_secs(30));
            state = Some(opened.await.unwrap());
        }
        Broker::new(
            Arc::new(authority),
            self.services.clone(),
            caller,
            state,
            Ledger::default(),
            Reports::default(),
        )
    }

    pub async fn stored_state(&self) -> Option<Vec<u8>> {
        let mut reader = whole(self.full_grant());
        reader.state = Some(Access::Read);
        self.broker(reader).await.state()
    }

    /// A file's real path, as records name it.
    pub fn path(&self, name: &str) -> String {
        self.root.join(name).to_str().unwrap().to_owned()
    }

    pub fn on_disk(&self, name: &str) -> Option<String> {
        let path = self.root.join(name);
        path.exists().then(|| fs::read_to_string(path).unwrap())
    }

    /// How many runs have drafts among toolcell's data.
    pub fn runs_with_drafts(&self) -> usize {
        let list = self
            .home
            .data
            .join("drafts")
            .read_dir()
            .into_iter()
            .flatten();
        let directories = list.map(|entry| entry.unwrap().path());
        let has_drafts = |path: &PathBuf| {
            !path.join("log").exists() && path.read_dir().unwrap().next().is_some()
        };
        directories.filter(has_drafts).count()
    }
}

/// The authority of a call that is not narrowed.
pub fn whole(grant: Grant) -> Authority {
    Authority::new(Arc::new(grant), Limits::default())
}

pub fn with_http(grant: Grant, rules: &[String]) -> Grant {
    let rules = rules.iter().map(|rule| rule.parse().unwrap()).collect();
    Grant {
        http: Arc::new(HttpGrant {
            rules,
            ..HttpGrant::default()
        }),
        ..grant
    }
}

pub fn causes(denials: &[Denial]) -> Vec<(Capability, String, Cause)> {
    denials
        .iter()
        .map(|denial| (denial.capability, denial.resource.clone(), denial.cause))
        .collect()
}

fn open(broker: &Broker, path: &str, options: OpenOptions) -> Result<Arc<OpenFile>, FileError> {
    match broker
        .files()
        .open(&Base::Preopen, path, true, false, options)?
    {
        Descriptor::File(file) => Ok(file),
        Descriptor::Directory(_) => panic!("{path} is a directory"),
    }
}

pub fn read(broker: &Broker, path: &str) -> Result<String, FileError> {
    let bytes = open(broker, path, OpenOptions::default())?.read(1024, 0)?;
    Ok(String::from_utf8(bytes).unwrap())
}

pub fn write(broker: &Broker, path: &str, text: &str) -> Result<(), FileError> {
    let options = OpenOptions {
        write: true,
        create: true,
        truncate: true,
        exclusive: false,
    };
    open(broker, path, options)?.write(text.as_bytes(), Some(0))
}

pub fn io_kind<T: std::fmt::Debug>(result: Result<T, FileError>) -> std::io::ErrorKind {
    match result {
        Err(FileError::Io(error)) => error.kind(),
        other => panic!("expected an I/O error, got {other:?}"),
    }
}

/// Sends a request with no body, and reads the whole answer.
pub async fn send(
    broker: &Broker,
    method: &str,
    url: &str,
) -> Result<http::Response<String>, RequestError> {
    let request = http::Request::builder()
        .method(method)
        .uri(url)
        .body(stream::empty().boxed())
        .unwrap();
    let gate = broker.http().clone();
    let admitted = gate.admit(request)?;
    let (head, body) = gate.send(admitted, Timeouts::default()).await?.into_parts();
    let chunks: Vec<_> = body.try_collect().await?;
    Ok(http::Response::from_parts(
        head,
        String::from_utf8(chunks.concat()).unwrap(),
    ))
}

/// Answers `/redirect` with a redirect to `/target`, `/large` with 4096 bytes, and `/silent` never. For any other
/// path it echoes the request's head as the body, and its `x-key` header as `x-echo`.
pub struct Server {
    pub origin: String,
    heads: Arc<Mutex<Vec<String>>>,
    /// Notified when a request for `/silent` has arrived.
    pub is_stalling: Arc<tokio::sync::Notify>,
}

impl Server {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let server = Self {
            origin,
            heads: Arc::default(),
            is_stalling: Arc::default(),
        };
        let heads = server.heads.clone();
        let is_stalling = server.is_stalling.clone();
        tokio::spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                let mut connection = BufReader::new(connection);
                let mut head = String::new();
                // The empty line that ends the head is two bytes long.
                while connection.read_line(&mut head).await.unwrap() > 2 {}
                heads.lock().push(head.clone());
                let Some(answer) = answer(&head) else {
                    is_stalling.notify_one();
                    return std::future::pending::<()>().await;
                };
                connection.write_all(answer.as_bytes()).await.unwrap();
            }
        });
        server
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }

    pub fn heads(&self) -> Vec<String> {
        self.heads.lock().clone()
    }

    /// The method and path of each request that has arrived.
    pub fn requests(&self) -> Vec<String> {
        self.heads()
            .iter()
            .map(|head| head.split(" HTTP/").next().unwrap().to_owned())
            .collect()
    }
}

fn answer(head: &str) -> Option<String> {
    let key = head
        .lines()
        .find_map(|line| line.strip_prefix("x-key: "))
        .unwrap_or("none");
    let (status, body) = match head.split(' ').nth(1).unwrap() {
        "/silent" => return None,
        "/redirect" => ("302 Found\r\nlocation: /target", String::new()),
        "/large" => ("200 OK", "x".repeat(4096)),
        _ => ("200 OK", head.to_owned()),
    };
    let length = body.len();
    Some(format!(
        "HTTP/1.1 {status}\r\nx-echo: {key}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}"
    ))
}
