//! What sign-in, traces and many callers cost.

use std::io::{BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp};
use serde_json::json;

use crate::Target::AtMost;
use crate::client::{Client, Exchange, peak_memory};
use crate::http::{Server, read_message};
use crate::project::Project;
use crate::summary::Summary;
use crate::{ROUND, Result, Round, Workload};

const AUDIENCE: &str = "https://tools.example.com/mcp";
const READ: &str = r#"{"name":"read_file","arguments":{"path":"shared/a.txt"}}"#;
const TEXT: &str = "a line that is read\n";
const NARROWED: &str = "read = ['shared']\nwrite = ['home/{subject}']\nrate = '1000000/h'\n";

pub const WORKLOADS: &[Workload] = &[
    Workload {
        name: "company: read_file 4 KiB over HTTP with a JWT",
        contenders: ["a JWT", "a static token"],
        figures: &[("µs", AtMost(1.1))],
        start: tokens,
    },
    Workload {
        name: "company: read_file 4 KiB over stdio with traces",
        contenders: ["--traces", "none"],
        figures: &[("µs", AtMost(1.15))],
        start: traces,
    },
    Workload {
        name: "company: memory after 10,000 calls",
        contenders: ["10,000 subjects", "2,000 subjects"],
        figures: &[("MiB", AtMost(1.1))],
        start: subjects,
    },
    Workload {
        name: "company: read_file 4 KiB over HTTP by each client in turn",
        contenders: ["5,000 clients", "50 clients"],
        figures: &[("µs", AtMost(1.5))],
        start: clients,
    },
];

/// Serves on loopback until the process ends. `answer` is given the server's URL and a request's first line.
fn listen(answer: impl Fn(&str, &str) -> String + Send + 'static) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}", listener.local_addr()?);
    let own = url.clone();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten().map(BufReader::new) {
            while let Ok((line, _)) = read_message(&mut stream) {
                let body = answer(&own, &line);
                let reply = format!(
                    "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}",
                    body.len()
                );
                let _ = stream.get_mut().write_all(reply.as_bytes());
            }
        }
    });
    Ok(url)
}

struct Issuer {
    url: String,
    key: EncodingKey,
}

impl Issuer {
    fn start() -> Result<Self> {
        let key = EncodingKey::from_ec_der(
            &rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?.serialize_der(),
        );
        let keys = json!({"keys": [Jwk::from_encoding_key(&key, Algorithm::ES256)?]});
        let url = listen(move |own, line| match line.contains("/keys") {
            true => keys.to_string(),
            false => json!({"issuer": own, "jwks_uri": format!("{own}/keys")}).to_string(),
        })?;
        Ok(Self { url, key })
    }

    fn tables(&self) -> String {
        let url = &self.url;
        format!(
            "[server.oauth]\nissuer = '{url}'\naudience = '{AUDIENCE}'\n[clients.staff]\nclaims.groups = 'staff'\n{NARROWED}"
        )
    }

    fn token(&self, subject: usize) -> Result<String> {
        let expires = get_current_timestamp() + 3600;
        let claims = json!({"iss": self.url, "aud": AUDIENCE, "sub": format!("user-{subject}"), "exp": expires, "groups": ["staff"]});
        Ok(jsonwebtoken::encode(
            &Header::new(Algorithm::ES256),
            &claims,
            &self.key,
        )?)
    }
}

fn project(scratch: &Path, name: &str, tables: &str) -> Result<Project> {
    let project = Project::new(scratch, name)?;
    project.write("shared/a.txt", TEXT.repeat(4096 / TEXT.len()).as_bytes())?;
    project.configure_one(
        "builtin:files",
        &format!("read = ['shared']\nwrite = ['home']\n{tables}"),
    )?;
    Ok(project)
}

/// The median call, made with each of `tokens` in turn.
fn calls(server: Rc<Server>, tokens: Vec<String>) -> Result<Round> {
    let mut connection = server.connect()?;
    tokens
        .iter()
        .try_for_each(|token| connection.call(token, READ, TEXT.trim()))?;
    let mut tokens = tokens.into_iter().cycle();
    Ok(Box::new(move || {
        let (mut connection, start, mut times) = (server.connect()?, Instant::now(), Vec::new());
        for token in tokens.by_ref().take_while(|_| start.elapsed() < ROUND) {
            let sent = Instant::now();
            connection.call(&token, READ, TEXT.trim())?;
            times.push(sent.elapsed().as_secs_f64() * 1e6);
        }
        Ok(vec![Summary::of(times).median])
    }))
}

fn static_token(number: usize) -> String {
    format!("{number:064}")
}

fn tokens(scratch: &Path) -> Result<[Round; 2]> {
    let issuer = Issuer::start()?;
    let tables = format!(
        "{}[clients.ci]\ntoken-env = 'CI'\n{NARROWED}",
        issuer.tables()
    );
    let project = project(scratch, "company", &tables)?;
    let server = Rc::new(Server::start(project.server().env("CI", static_token(0)))?);
    Ok([
        calls(server.clone(), vec![issuer.token(0)?])?,
        calls(server, vec![static_token(0)])?,
    ])
}

fn traces(scratch: &Path) -> Result<[Round; 2]> {
    static EXPORTS: AtomicUsize = AtomicUsize::new(0);
    let collector = listen(|_, _| {
        EXPORTS.fetch_add(1, Ordering::Relaxed);
        String::new()
    })?;
    let project = project(scratch, "traced", "")?;
    let round = |flags: &[&str]| -> Result<Round> {
        let mut client = Client::start(
            project
                .server()
                .args(flags)
                .env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector),
        )?;
        let read = Exchange::fixed("read_file", &json!({"path": "shared/a.txt"}), |it| {
            it.starts_with(TEXT)
        });
        let is_traced = !flags.is_empty();
        Ok(Box::new(move || {
            let before = EXPORTS.load(Ordering::Relaxed);
            // The mean counts the exporter's bursts, which a median would leave out.
            let latencies = client.latencies(&read)?;
            if is_traced && EXPORTS.load(Ordering::Relaxed) == before {
                return Err("no span has reached the collector".into());
            }
            Ok(vec![latencies.iter().sum::<f64>() / latencies.len() as f64])
        }))
    };
    Ok([round(&["--traces"])?, round(&[])?])
}

/// Both make 10,000 calls, in one project that has every subject's folder.
fn subjects(scratch: &Path) -> Result<[Round; 2]> {
    let issuer = Issuer::start()?;
    let project = Rc::new(project(scratch, "many", &issuer.tables())?);
    let tokens = Rc::new(
        (0..10_000)
            .map(|it| issuer.token(it))
            .collect::<Result<Vec<_>>>()?,
    );
    Ok([10_000, 2_000].map(|count| {
        let (project, tokens) = (project.clone(), tokens.clone());
        Box::new(move || {
            let server = Server::start(&mut project.server())?;
            let mut connection = server.connect()?;
            (tokens[..count].iter().cycle().take(tokens.len()))
                .try_for_each(|token| connection.call(token, READ, TEXT.trim()))?;
            Ok(vec![peak_memory(&server.process)?])
        }) as Round
    }))
}

fn clients(scratch: &Path) -> Result<[Round; 2]> {
    let round = |count: usize| {
        let table = |number| format!("[clients.c{number}]\ntoken-env = 'C{number}'\n{NARROWED}");
        let project = project(
            scratch,
            &count.to_string(),
            &String::from_iter((0..count).map(table)),
        )?;
        let variables = (0..count).map(|number| (format!("C{number}"), static_token(number)));
        let server = Server::start(project.server().envs(variables))?;
        calls(Rc::new(server), (0..count).map(static_token).collect())
    };
    Ok([round(5000)?, round(50)?])
}
