use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::thread;

use super::using;
use crate::support::Project;

pub trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

/// An HTTPS server on loopback, which lasts as long as the tests.
pub struct Site {
    pub origin: String,
    certificate: String,
}

impl Site {
    /// `answer` gets a request's path, and all of its head and body.
    pub fn start(answer: impl Fn(&str, &str, &mut dyn Stream) -> io::Result<()> + Send + 'static) -> Self {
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
        let secure = move |socket| {
            rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), socket)
        };
        Self { origin: format!("https://{}", listen(secure, answer)), certificate: identity.cert.pem() }
    }

    /// A project that trusts this server, with a plugin at `path`.
    pub fn project(&self, path: &str, table: &str) -> Project {
        let project = using(&format!("{}{path}", self.origin), table);
        project.write("../outside/ca.pem", &self.certificate);
        let file = project.beside("outside/ca.pem");
        project.with_env("SSL_CERT_FILE", &file)
    }
}

/// Serves one request at a time, and returns the address.
pub fn listen<S: Stream>(
    wrap: impl Fn(std::net::TcpStream) -> S + Send + 'static,
    answer: impl Fn(&str, &str, &mut dyn Stream) -> io::Result<()> + Send + 'static,
) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let mut stream = wrap(socket);
            let mut reader = BufReader::new(&mut stream);
            let lines = (&mut reader).lines().map_while(Result::ok);
            let lines: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let length = lines.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let mut body = vec![0; length.unwrap_or(0)];
            reader.read_exact(&mut body).unwrap();
            let request = format!("{}\n\n{}", lines.join("\n"), String::from_utf8_lossy(&body));
            if let Some(path) = request.split(' ').nth(1) {
                // Several tests have the client hang up early.
                let _ = answer(path, &request, &mut stream).and_then(|()| stream.flush());
            }
        }
    });
    address
}

/// `status` may go on with header lines.
pub fn head(stream: &mut dyn Stream, status: &str, length: usize) -> io::Result<()> {
    write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n")
}

pub fn body(stream: &mut dyn Stream, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    head(stream, "200 OK", bytes.as_ref().len())?;
    stream.write_all(bytes.as_ref())
}
