use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::thread;

use super::{PATIENCE, wait_until};

/// An HTTP server on loopback that records what it is sent.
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
}

#[derive(Default)]
struct Log {
    requests: Mutex<Vec<Request>>,
    opened: AtomicUsize,
    closed: AtomicUsize,
    stopping: AtomicBool,
}

impl Server {
    pub fn start() -> Self {
        Self::listen("http", answer)
    }

    /// A TLS server, and its self-signed certificate for 127.0.0.1 in PEM.
    pub fn start_tls() -> (Self, String) {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let key = identity.signing_key.serialize_der().try_into().unwrap();
        #[expect(deprecated, reason = "a test server needs no post-quantum key exchange")]
        let provider = rustls::crypto::ring::default_provider();
        let config = rustls::ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.der().clone()], key);
        let config = Arc::new(config.unwrap());
        let server = Self::listen("https", move |socket, log| {
            answer(
                rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), socket),
                log,
            )
        });
        (server, identity.cert.pem())
    }

    fn listen(
        scheme: &'static str,
        serve: impl Fn(TcpStream, &Log) -> io::Result<()> + Clone + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), scheme, log: Arc::default() };
        let log = server.log.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten().take_while(|_| !log.stopping.load(SeqCst)) {
                log.opened.fetch_add(1, SeqCst);
                let (log, serve) = (log.clone(), serve.clone());
                thread::spawn(move || {
                    // A client that hangs up early is what several tests are about.
                    let _ = socket.set_read_timeout(Some(2 * PATIENCE)).and_then(|()| serve(socket, &log));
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
        self.requests().into_iter().map(|request| request.line).collect()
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
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    fn read(stream: &mut impl BufRead) -> io::Result<Self> {
        let line = read_line(stream)?.trim_end_matches(" HTTP/1.1").to_owned();
        let mut request = Self { line, headers: Vec::new(), body: String::new() };
        while let Some((name, value)) = read_line(stream)?.split_once(':') {
            request.headers.push((name.into(), value.trim().into()));
        }
        if let Some(length) = request.header("content-length") {
            stream.take(length.parse().unwrap()).read_to_string(&mut request.body)?;
        } else if request.header("transfer-encoding").is_some() {
            while let length @ 1.. = u64::from_str_radix(&read_line(stream)?, 16).unwrap() {
                stream.take(length).read_to_string(&mut request.body)?;
                read_line(stream)?;
            }
            read_line(stream)?;
        }
        Ok(request)
    }
}

fn read_line(stream: &mut impl BufRead) -> io::Result<String> {
    stream.lines().next().unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()))
}

fn answer(stream: impl Read + Write, log: &Log) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let request = Request::read(&mut reader)?;
    log.requests.lock().unwrap().push(request.clone());
    let (path, stream) = (request.line.split_once(' ').unwrap().1, reader.get_mut());
    let head = |status: &str| format!("HTTP/1.1 {status}\r\nconnection: close\r\n");

    if let Some(count) = path.strip_prefix("/gather/") {
        wait_until("every request has come", || log.requests.lock().unwrap().len() >= count.parse().unwrap());
    }
    if let Some(target) = path.strip_prefix("/redirect?to=") {
        write!(stream, "{}location: {target}\r\ncontent-length: 0\r\n\r\n", head("302 Found"))?;
    } else if let Some(count) = path.strip_prefix("/bytes/") {
        write!(stream, "{}\r\n", head("200 OK"))?;
        io::copy(&mut io::repeat(b'x').take(count.parse().unwrap()), stream)?;
    } else if path.starts_with("/echo") {
        let echo = format!("{} {:?} {}", request.line, request.headers, request.body);
        write!(stream, "{}x-echo: {echo}\r\ntransfer-encoding: chunked\r\n\r\n", head("200 OK"))?;
        echo.chars().try_for_each(|c| write!(stream, "{:x}\r\n{c}\r\n", c.len_utf8()))?;
        write!(stream, "0\r\nx-trailer: {echo}\r\n\r\n")?;
    } else if path.starts_with("/gzip") {
        write!(stream, "{}content-encoding: gzip\r\ncontent-length: 5\r\n\r\nhello", head("200 OK"))?;
    } else if path == "/silent" || path == "/stall" {
        if path == "/stall" {
            write!(stream, "{}content-length: 5\r\n\r\n", head("200 OK"))?;
        }
        io::copy(stream, &mut io::sink())?;
    } else {
        let status = if path == "/missing" { "404 Not Found" } else { "200 OK" };
        write!(stream, "{}x-served-by: loopback\r\ncontent-length: 5\r\n\r\nhello", head(status))?;
    }
    stream.flush()
}
