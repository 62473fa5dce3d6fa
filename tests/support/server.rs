//! The one HTTP server on loopback, on which every mock of a site, a registry or a model is built.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::thread;

use super::{PATIENCE, wait_until};

/// An HTTP server on loopback that records what it is sent, and stops when it is dropped.
pub struct Server {
    pub port: u16,
    scheme: &'static str,
    log: Arc<Log>,
}

#[derive(Clone, Debug)]
pub struct Request {
    /// The method and the target.
    pub line: String,
    headers: Vec<(String, String)>,
    pub body: String,
    /// The body as it came, for one that is not text.
    pub bytes: Vec<u8>,
}

#[derive(Default)]
struct Log {
    requests: Mutex<Vec<Request>>,
    opened: AtomicUsize,
    closed: AtomicUsize,
    stopping: AtomicBool,
}

/// A connection, with or without TLS.
pub trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

impl Server {
    /// A server with the usual answers:
    ///
    /// | Path | Answer |
    /// |---|---|
    /// | `/redirect?to=URL` | 302 to that URL |
    /// | `/bytes/N` | N bytes, with no `Content-Length` |
    /// | `/gather/N` | none until N requests have come |
    /// | `/silent` | none |
    /// | `/stall` | the headers, and no body |
    /// | `/echo` | the request, in a header, a trailer and a body of one-byte chunks |
    /// | `/gzip` | `hello`, said to be compressed |
    /// | `/missing` | 404 |
    /// | any other | `hello` |
    pub fn start() -> Self {
        Self::answering(usual_answers())
    }

    /// The same over TLS, and its self-signed certificate for 127.0.0.1 in PEM.
    pub fn start_tls() -> (Self, String) {
        Self::answering_tls(usual_answers())
    }

    /// A server of fixed pages. A page is a path, its status with its headers, and its body.
    pub fn with_pages(pages: &[(&str, &str, &[u8])]) -> Self {
        let page = |(path, head, body): &(&str, &str, &[u8])| {
            let head = format!("HTTP/1.1 {head}\nconnection: close\n\n").replace('\n', "\r\n");
            (format!("GET {path}"), [head.as_bytes(), body].concat())
        };
        let pages: HashMap<_, _> = pages.iter().map(page).collect();
        Self::answering(move |request, stream| {
            pages
                .get(&request.line)
                .map_or(Ok(()), |page| stream.write_all(page))
        })
    }

    /// A server that hands each connection to `script` unread, and so records no requests.
    pub fn raw(script: fn(&TcpStream) -> io::Result<()>) -> Self {
        Self::listen("http", move |socket, _| script(&socket))
    }

    /// A server that reads one request from each connection, and has `answer` write the response.
    pub fn answering(
        answer: impl Fn(&Request, &mut dyn Stream) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::listen("http", move |socket, log| exchange(socket, log, &answer))
    }

    /// The same over TLS, and its self-signed certificate for 127.0.0.1 in PEM.
    pub fn answering_tls(
        answer: impl Fn(&Request, &mut dyn Stream) -> io::Result<()> + Send + Sync + 'static,
    ) -> (Self, String) {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let key = identity.signing_key.serialize_der().try_into().unwrap();
        #[expect(
            deprecated,
            reason = "a test server needs no post-quantum key exchange"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let config = rustls::ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.der().clone()], key);
        let config = Arc::new(config.unwrap());
        let server = Self::listen("https", move |socket, log| {
            let connection = rustls::ServerConnection::new(config.clone()).unwrap();
            exchange(rustls::StreamOwned::new(connection, socket), log, &answer)
        });
        (server, identity.cert.pem())
    }

    fn listen(
        scheme: &'static str,
        serve: impl Fn(TcpStream, &Log) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            port: listener.local_addr().unwrap().port(),
            scheme,
            log: Arc::default(),
        };
        let (log, serve) = (server.log.clone(), Arc::new(serve));
        thread::spawn(move || {
            for socket in listener
                .incoming()
                .flatten()
                .take_while(|_| !log.stopping.load(SeqCst))
            {
                log.opened.fetch_add(1, SeqCst);
                let (log, serve) = (log.clone(), serve.clone());
                thread::spawn(move || {
                    // A client that hangs up early is what several tests are about.
                    let _ = socket
                        .set_read_timeout(Some(2 * PATIENCE))
                        .and_then(|()| serve(socket, &log));
                    log.closed.fetch_add(1, SeqCst);
                });
            }
        });
        server
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}://{}{path}", self.scheme, self.address())
    }

    pub fn requests(&self) -> Vec<Request> {
        self.log.requests.lock().unwrap().clone()
    }

    pub fn request_lines(&self) -> Vec<String> {
        self.requests()
            .into_iter()
            .map(|request| request.line)
            .collect()
    }

    pub fn connections(&self) -> usize {
        self.log.opened.load(SeqCst)
    }

    pub fn closed_connections(&self) -> usize {
        self.log.closed.load(SeqCst)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.log.stopping.store(true, SeqCst);
        // Wakes the thread that waits in `accept`.
        let _ = TcpStream::connect(self.address());
    }
}

impl Request {
    /// The target, with its query.
    pub fn path(&self) -> &str {
        self.line.split_once(' ').unwrap().1
    }

    /// Whether `text` is anywhere in the first line, the headers or the body.
    pub fn contains(&self, text: &str) -> bool {
        let mut headers = self
            .headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}"));
        self.line.contains(text)
            || self.body.contains(text)
            || headers.any(|line| line.contains(text))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.as_str())
    }

    fn read(stream: &mut impl BufRead) -> io::Result<Self> {
        let line = read_line(stream)?.trim_end_matches(" HTTP/1.1").to_owned();
        let mut request = Self {
            line,
            headers: Vec::new(),
            body: String::new(),
            bytes: Vec::new(),
        };
        while let Some((name, value)) = read_line(stream)?.split_once(':') {
            request.headers.push((name.into(), value.trim().into()));
        }
        let mut body = Vec::new();
        if let Some(length) = request.header("content-length") {
            stream
                .take(length.parse().unwrap())
                .read_to_end(&mut body)?;
        } else if request.header("transfer-encoding").is_some() {
            while let length @ 1.. = u64::from_str_radix(&read_line(stream)?, 16).unwrap() {
                stream.take(length).read_to_end(&mut body)?;
                read_line(stream)?;
            }
            read_line(stream)?;
        }
        request.body = String::from_utf8_lossy(&body).into_owned();
        request.bytes = body;
        Ok(request)
    }
}

fn read_line(stream: &mut impl BufRead) -> io::Result<String> {
    stream
        .lines()
        .next()
        .unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()))
}

fn exchange(
    stream: impl Stream,
    log: &Log,
    answer: &impl Fn(&Request, &mut dyn Stream) -> io::Result<()>,
) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let request = Request::read(&mut reader)?;
    log.requests.lock().unwrap().push(request.clone());
    answer(&request, reader.get_mut())?;
    reader.get_mut().flush()
}

/// Writes the head of a response. `status` may go on with header lines.
pub fn head(stream: &mut dyn Stream, status: &str, length: usize) -> io::Result<()> {
    write!(
        stream,
        "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n"
    )
}

/// Writes a whole response with the status 200.
pub fn body(stream: &mut dyn Stream, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    head(stream, "200 OK", bytes.as_ref().len())?;
    stream.write_all(bytes.as_ref())
}

fn usual_answers() -> impl Fn(&Request, &mut dyn Stream) -> io::Result<()> {
    let arrived = AtomicUsize::new(0);
    move |request, stream| {
        arrived.fetch_add(1, SeqCst);
        if let Some(count) = request.path().strip_prefix("/gather/") {
            wait_until("every request has come", || {
                arrived.load(SeqCst) >= count.parse().unwrap()
            });
        }
        usual_answer(request, stream)
    }
}

fn usual_answer(request: &Request, stream: &mut dyn Stream) -> io::Result<()> {
    let path = request.path();
    let head = |status: &str| format!("HTTP/1.1 {status}\r\nconnection: close\r\n");
    if let Some(target) = path.strip_prefix("/redirect?to=") {
        write!(
            stream,
            "{}location: {target}\r\ncontent-length: 0\r\n\r\n",
            head("302 Found")
        )?;
    } else if let Some(count) = path.strip_prefix("/bytes/") {
        write!(stream, "{}\r\n", head("200 OK"))?;
        io::copy(&mut io::repeat(b'x').take(count.parse().unwrap()), stream)?;
    } else if path.starts_with("/echo") {
        let echo = format!("{} {:?} {}", request.line, request.headers, request.body);
        write!(
            stream,
            "{}x-echo: {echo}\r\ntransfer-encoding: chunked\r\n\r\n",
            head("200 OK")
        )?;
        echo.chars()
            .try_for_each(|c| write!(stream, "{:x}\r\n{c}\r\n", c.len_utf8()))?;
        write!(stream, "0\r\nx-trailer: {echo}\r\n\r\n")?;
    } else if path.starts_with("/gzip") {
        write!(
            stream,
            "{}content-encoding: gzip\r\ncontent-length: 5\r\n\r\nhello",
            head("200 OK")
        )?;
    } else if path == "/silent" || path == "/stall" {
        if path == "/stall" {
            write!(stream, "{}content-length: 5\r\n\r\n", head("200 OK"))?;
        }
        io::copy(stream, &mut io::sink())?;
    } else {
        let status = if path == "/missing" {
            "404 Not Found"
        } else {
            "200 OK"
        };
        write!(
            stream,
            "{}x-served-by: loopback\r\ncontent-length: 5\r\n\r\nhello",
            head(status)
        )?;
    }
    Ok(())
}
