//! A request whose head has been accepted, and whose body is sent later or never.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use super::TestApp;

pub struct Held {
    stream: BufReader<TcpStream>,
    body: Vec<u8>,
}

impl Held {
    /// `request` is a method and a path. This returns once the server asks for the body, so it has let the token in.
    #[track_caller]
    pub fn begin(
        app: &TestApp,
        token: &str,
        request: &str,
        content_type: &str,
        body: impl Into<Vec<u8>>,
    ) -> Self {
        let (mut stream, body) = (TcpStream::connect(app.address()).unwrap(), body.into());
        let head = format!(
            "{request} HTTP/1.1\r\nauthorization: Bearer {token}\r\ncontent-type: {content_type}\r\n\
             content-length: {}\r\nexpect: 100-continue\r\nconnection: close\r\n\r\n",
            body.len()
        );
        stream.write_all(head.as_bytes()).unwrap();
        let mut stream = BufReader::new(stream);
        let answer: Vec<String> = (&mut stream)
            .lines()
            .map(Result::unwrap)
            .take_while(|line| !line.is_empty())
            .collect();
        assert_eq!(answer, ["HTTP/1.1 100 Continue"]);
        Self { stream, body }
    }

    /// An upload as twine makes it.
    #[track_caller]
    pub fn upload(app: &TestApp, token: &str, path: &str, package: &super::Package) -> Self {
        let part = format!(
            "--edge\r\ncontent-disposition: form-data; name=\":action\"\r\n\r\nfile_upload\r\n\
             --edge\r\ncontent-disposition: form-data; name=\"content\"; filename=\"{}\"\r\n\r\n",
            package.filename
        );
        let body = [part.as_bytes(), &package.bytes(), b"\r\n--edge--\r\n"].concat();
        Self::begin(
            app,
            token,
            &format!("POST {path}"),
            "multipart/form-data; boundary=edge",
            body,
        )
    }

    /// Sends all of the body but its last bytes, so that the server has seen the filename too.
    pub fn almost_sent(mut self) -> Self {
        let last = self.body.split_off(self.body.len().saturating_sub(20));
        self.stream.get_mut().write_all(&self.body).unwrap();
        Self { body: last, ..self }
    }

    /// Sends the rest, and checks the answer.
    #[track_caller]
    pub fn ends_with(mut self, status: u16, part_of_answer: &str) {
        self.stream.get_mut().write_all(&self.body).unwrap();
        let answer = std::io::read_to_string(self.stream).unwrap();
        super::assert_has(&answer, &format!("HTTP/1.1 {status} "));
        super::assert_has(&answer, part_of_answer);
    }
}
