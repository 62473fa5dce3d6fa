//! A loopback server with fixed pages.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

pub struct Site {
    address: SocketAddr,
    stopping: Arc<AtomicBool>,
}

impl Site {
    /// A page is a path, its status with its headers, and its body.
    pub fn start(pages: &[(&str, &str, &[u8])]) -> Self {
        let replies: Vec<_> = (pages.iter())
            .map(|(path, head, body)| {
                let head = format!("HTTP/1.1 {head}\nconnection: close\n\n").replace('\n', "\r\n");
                (format!("GET {path} HTTP/1.1"), [head.as_bytes(), body].concat())
            })
            .collect();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site = Self { address: listener.local_addr().unwrap(), stopping: Arc::default() };
        let stopping = site.stopping.clone();
        thread::spawn(move || {
            for mut socket in listener.incoming().flatten().take_while(|_| !stopping.load(SeqCst)) {
                let lines = BufReader::new(&socket).lines().map_while(Result::ok);
                let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                if let Some((_, reply)) = replies.iter().find(|(line, _)| request.first() == Some(line)) {
                    // A client hangs up on a body that is too large.
                    let _ = socket.write_all(reply);
                }
            }
        });
        site
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.stopping.store(true, SeqCst);
        // Wakes the thread that waits in `accept`.
        let _ = TcpStream::connect(self.address);
    }
}
