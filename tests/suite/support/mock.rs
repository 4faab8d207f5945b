//! Small servers on loopback: one that answers HTTP as it is told, one that relays until it is cut, and one that
//! relays only some requests.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::thread::spawn;

use base64::Engine;
use parking_lot::Mutex;

/// Accepts until it is dropped.
struct Listener {
    address: String,
    has_ended: Arc<AtomicBool>,
}

impl Listener {
    fn new(attend: impl Fn(TcpStream) + Clone + Send + 'static) -> Self {
        let (listener, has_ended) = (
            TcpListener::bind("127.0.0.1:0").unwrap(),
            Arc::new(AtomicBool::new(false)),
        );
        let this = Self {
            address: listener.local_addr().unwrap().to_string(),
            has_ended: has_ended.clone(),
        };
        spawn(move || {
            for stream in listener
                .incoming()
                .flatten()
                .take_while(|_| !has_ended.load(SeqCst))
            {
                let attend = attend.clone();
                spawn(move || attend(stream));
            }
        });
        this
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.has_ended.store(true, SeqCst);
        let _ = TcpStream::connect(&self.address);
    }
}

#[derive(Clone)]
pub struct Answer {
    status: u16,
    headers: String,
    body: Vec<u8>,
    has_length: bool,
    /// The second half of the body waits here.
    halfway: Option<Arc<Barrier>>,
}

impl Answer {
    pub fn status(status: u16) -> Self {
        Self {
            status,
            headers: String::new(),
            body: Vec::new(),
            has_length: true,
            halfway: None,
        }
    }

    pub fn of(body: impl Into<Vec<u8>>) -> Self {
        Self {
            body: body.into(),
            ..Self::status(200)
        }
    }

    pub fn header(self, line: &str) -> Self {
        Self {
            headers: format!("{}{line}\r\n", self.headers),
            ..self
        }
    }

    /// Its body ends when its connection does.
    pub fn without_length(self) -> Self {
        Self {
            has_length: false,
            ..self
        }
    }

    pub fn pausing_at(self, barrier: Arc<Barrier>) -> Self {
        Self {
            halfway: Some(barrier),
            ..self
        }
    }
}

#[derive(Clone)]
pub struct Post {
    pub headers: HashMap<String, String>,
    pub body: String,
}

impl Post {
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

#[derive(Default)]
struct Script {
    answers: HashMap<String, Answer>,
    requests: Vec<String>,
    posts: Vec<Post>,
    is_down: bool,
    /// The header line without which a request gets 401.
    login: Option<String>,
}

pub struct Mock {
    pub url: String,
    script: Arc<Mutex<Script>>,
    _listener: Listener,
}

impl Mock {
    pub fn new() -> Self {
        let script = Arc::new(Mutex::new(Script::default()));
        let shared = script.clone();
        let listener = Listener::new(move |stream| answer(stream, &shared).unwrap_or_default());
        Self {
            url: format!("http://{}", listener.address),
            script,
            _listener: listener,
        }
    }

    /// The path `*` stands for all that have no answer of their own.
    pub fn on(&self, path: &str, answer: Answer) {
        self.script.lock().answers.insert(path.to_owned(), answer);
    }

    /// Forgets the answers of all paths that begin with `start`.
    pub fn forget(&self, start: &str) {
        self.script
            .lock()
            .answers
            .retain(|path, _| !path.starts_with(start));
    }

    pub fn ask_for_password(&self, user: &str, password: &str) {
        let encoded =
            base64::engine::general_purpose::STANDARD.encode(format!("{user}:{password}"));
        self.script.lock().login = Some(format!("authorization: Basic {encoded}"));
    }

    pub fn set_down(&self, is_down: bool) {
        self.script.lock().is_down = is_down;
    }

    /// The requests with a body that were answered with 200.
    pub fn posts(&self) -> Vec<Post> {
        self.script.lock().posts.clone()
    }

    /// The head of each request whose first line has `part`.
    pub fn requests(&self, part: &str) -> Vec<String> {
        self.script
            .lock()
            .requests
            .iter()
            .filter(|head| head.lines().next().unwrap().contains(part))
            .cloned()
            .collect()
    }
}

fn read_request(stream: &TcpStream) -> Option<(Vec<String>, Vec<u8>)> {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> = (&mut reader)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let length = head
        .iter()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body).ok()?;
    Some((head, body))
}

fn answer(mut stream: TcpStream, script: &Mutex<Script>) -> Option<()> {
    let (head, sent) = read_request(&stream)?;
    let path = head.first()?.split([' ', '?']).nth(1)?;
    let mut script = script.lock();
    script.requests.push(head.join("\n"));
    let answer = script
        .answers
        .get(path)
        .or(script.answers.get("*"))
        .cloned()
        .unwrap_or(Answer::status(404));
    let is_let_in = script
        .login
        .as_ref()
        .is_none_or(|login| head.contains(login));
    let answer = if is_let_in {
        answer
    } else {
        Answer::status(401)
    };
    let Answer {
        status,
        headers,
        body,
        has_length,
        halfway,
    } = Some(answer).filter(|_| !script.is_down)?;
    if status == 200 && !sent.is_empty() {
        let headers = head
            .iter()
            .filter_map(|line| line.split_once(": "))
            .map(|(name, value)| (name.into(), value.into()));
        script.posts.push(Post {
            headers: headers.collect(),
            body: String::from_utf8_lossy(&sent).into(),
        });
    }
    drop(script);
    let length = if has_length {
        format!("content-length: {}\r\n", body.len())
    } else {
        String::new()
    };
    write!(
        stream,
        "HTTP/1.1 {status} -\r\nconnection: close\r\n{length}{headers}\r\n"
    )
    .ok()?;
    let (first, second) = body.split_at(body.len() / 2);
    stream.write_all(first).ok()?;
    halfway.map(|barrier| barrier.wait());
    stream.write_all(second).ok()
}

/// Stands between the server and its database or bucket, so that one test can have an outage to itself.
pub struct Relay {
    pub address: String,
    /// None while it is cut.
    open: Arc<Mutex<Option<Vec<TcpStream>>>>,
    _listener: Listener,
}

impl Relay {
    pub fn to(target: &str) -> Self {
        let (open, target) = (Arc::new(Mutex::new(Some(Vec::new()))), target.to_owned());
        let shared = open.clone();
        let listener = Listener::new(move |near: TcpStream| {
            let far = TcpStream::connect(&target).unwrap();
            let copy = |from: &TcpStream, to: &TcpStream| {
                let _ = (
                    to.set_nodelay(true),
                    std::io::copy(&mut &*from, &mut &*to),
                    to.shutdown(Shutdown::Both),
                );
            };
            if shared
                .lock()
                .as_mut()
                .map(|streams| streams.push(near.try_clone().unwrap()))
                .is_some()
            {
                std::thread::scope(|scope| {
                    scope.spawn(|| copy(&near, &far));
                    copy(&far, &near);
                });
            }
        });
        Self {
            address: listener.address.clone(),
            open,
            _listener: listener,
        }
    }

    pub fn cut(&self) {
        self.open
            .lock()
            .take()
            .into_iter()
            .flatten()
            .for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }

    pub fn mend(&self) {
        *self.open.lock() = Some(Vec::new());
    }
}

/// Stands before an HTTP server, or as a proxy to it, and answers some requests itself.
/// Behind it, a Wheelyard answers as any other index does.
pub struct Meddler {
    pub url: String,
    _listener: Listener,
}

impl Meddler {
    /// `status_for` is given a request's first line. With None, the request goes on to `target`.
    pub fn before(
        target: &str,
        status_for: impl Fn(&str) -> Option<u16> + Send + Sync + 'static,
    ) -> Self {
        let (target, status_for) = (
            target.trim_start_matches("http://").to_owned(),
            Arc::new(status_for),
        );
        let listener =
            Listener::new(move |near| meddle(&near, &target, &*status_for).unwrap_or_default());
        Self {
            url: format!("http://{}", listener.address),
            _listener: listener,
        }
    }
}

fn meddle(
    mut near: &TcpStream,
    target: &str,
    status_for: &dyn Fn(&str) -> Option<u16>,
) -> Option<()> {
    let (mut head, body) = read_request(near)?;
    head.retain(|line| !line.starts_with("wheelyard-relay"));
    if let Some(status) = status_for(head.first()?) {
        return write!(
            near,
            "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
        )
        .ok();
    }
    let mut far = TcpStream::connect(target).ok()?;
    far.write_all(format!("{}\r\nconnection: close\r\n\r\n", head.join("\r\n")).as_bytes())
        .ok()?;
    far.write_all(&body).ok()?;
    std::io::copy(&mut far, &mut near).ok().map(drop)
}
