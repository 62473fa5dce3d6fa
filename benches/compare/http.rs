//! A running `mcp:serve --http`, and a light client that keeps its connection.

use std::io::{BufRead, BufReader, Lines, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStderr, Command, Stdio};

use crate::Result;

pub struct Server {
    pub process: Child,
    address: String,
    _log: Lines<BufReader<ChildStderr>>,
}

impl Server {
    pub fn start(command: &mut Command) -> Result<Self> {
        let mut process = (command.args(["--http", "127.0.0.1:0"]))
            .stderr(Stdio::piped())
            .spawn()?;
        let mut log = BufReader::new(process.stderr.take().ok_or("no stderr")?).lines();
        let address = log
            .by_ref()
            .map_while(std::io::Result::ok)
            .find_map(|line| {
                let (_, rest) = line.split_once("listening on http://")?;
                Some(rest.split_once("/mcp")?.0.to_owned())
            });
        Ok(Self {
            process,
            address: address.ok_or("the server did not start")?,
            _log: log,
        })
    }

    pub fn send(&self, request: &str) -> Result<TcpStream> {
        let mut socket = TcpStream::connect(&self.address)?;
        socket.write_all(request.as_bytes())?;
        Ok(socket)
    }

    pub fn connect(&self) -> Result<Connection> {
        Ok(Connection(BufReader::new(self.send("")?)))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub struct Connection(BufReader<TcpStream>);

impl Connection {
    /// Makes the call that `params` describes, and checks that its reply holds `wanted`.
    pub fn call(&mut self, token: &str, params: &str, wanted: &str) -> Result<()> {
        let body = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#);
        let request = format!(
            "POST /mcp HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {token}\r\ncontent-type: application/json\r\n\
             accept: application/json, text/event-stream\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        self.0.get_mut().write_all(request.as_bytes())?;
        let reply = String::from_utf8(read_message(&mut self.0)?.1)?;
        match reply.contains(wanted) && !reply.contains(r#""isError":true"#) {
            true => Ok(()),
            false => Err(format!("wrong reply: {reply:.500}").into()),
        }
    }
}

/// The first line and the body of a request or a response.
pub fn read_message(stream: &mut BufReader<TcpStream>) -> Result<(String, Vec<u8>)> {
    let mut head = stream.by_ref().lines().map_while(std::io::Result::ok);
    let first = head.next().ok_or("the connection has ended")?;
    let length = (head.take_while(|line| !line.is_empty()))
        .filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok())
        .last();
    let mut body = vec![0; length.unwrap_or(0)];
    stream.read_exact(&mut body)?;
    Ok((first, body))
}
