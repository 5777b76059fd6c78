//! A model hub on 127.0.0.1 that has the tiny embedder as `acme/tiny`.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use ring::digest::{Algorithm, SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use serde_json::{Value as Json, json};

use crate::repository;

pub(super) const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
pub(super) const WEIGHTS: &str = "model.safetensors";
const SMALL_FILES: [&str; 6] = [
    "config.json",
    "1_Pooling/config.json",
    "modules.json",
    "sentence_bert_config.json",
    "tokenizer_config.json",
    "vocab.txt",
];

#[derive(Clone, Default)]
pub(super) struct Answer {
    pub(super) status: u16,
    pub(super) headers: Vec<(&'static str, String)>,
    pub(super) body: Vec<u8>,
    /// How many bytes at the end of the body are announced, and never sent.
    pub(super) withheld: usize,
}

impl Answer {
    pub(super) fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self { status: 200, body: body.into(), ..Self::default() }
    }

    pub(super) fn with_header(status: u16, name: &'static str, value: &str) -> Self {
        Self { status, headers: vec![(name, value.into())], ..Self::default() }
    }
}

pub(super) struct Request {
    pub(super) path: String,
    pub(super) authorization: Option<String>,
}

#[derive(Default)]
pub(super) struct State {
    /// By their paths. Any other path is not found.
    pub(super) answers: BTreeMap<String, Answer>,
    pub(super) requests: Vec<Request>,
}

pub(super) struct MockHub {
    pub(super) address: String,
    state: Arc<Mutex<State>>,
}

pub(super) fn file_path(name: &str) -> String {
    format!("/acme/tiny/resolve/{COMMIT}/{name}")
}

pub(super) fn content(name: &str) -> Vec<u8> {
    fs::read(repository("tests/fixtures/encoders/embedder").join(name)).unwrap()
}

fn hash(algorithm: &'static Algorithm, bytes: &[u8]) -> String {
    digest(algorithm, bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn listed(name: &str) -> Json {
    let bytes = content(name);
    let git_object = [format!("blob {}\0", bytes.len()).as_bytes(), &bytes].concat();
    let git_hash = hash(&SHA1_FOR_LEGACY_USE_ONLY, &git_object);
    let mut entry = json!({"type": "file", "path": name, "size": bytes.len(), "oid": git_hash});
    if name == WEIGHTS {
        entry["lfs"] = json!({"oid": hash(&SHA256, &bytes), "size": bytes.len()});
    }
    entry
}

impl MockHub {
    /// The listing comes in two pages.
    pub(super) fn start() -> Self {
        let hub = Self::empty();
        for revision in ["main", "refs%2Fpr%2F1", COMMIT] {
            let path = format!("/api/models/acme/tiny/revision/{revision}");
            hub.set(&path, Answer::ok(json!({"sha": COMMIT}).to_string()));
        }
        let mut first_page = Answer::ok(Json::from_iter(SMALL_FILES.map(listed)).to_string());
        first_page.headers.push(("link", format!("<{}/second-page>; rel=\"next\"", hub.address)));
        hub.set(&format!("/api/models/acme/tiny/tree/{COMMIT}?recursive=true"), first_page);
        hub.set("/second-page", Answer::ok(json!([listed(WEIGHTS)]).to_string()));
        for name in SMALL_FILES.into_iter().chain([WEIGHTS]) {
            hub.set(&file_path(name), Answer::ok(content(name)));
        }
        hub
    }

    pub(super) fn empty() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        let state: Arc<Mutex<State>> = Arc::default();
        let shared = state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming() {
                serve(&stream.unwrap(), &shared);
            }
        });
        Self { address, state }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub(super) fn set(&self, path: &str, answer: Answer) {
        self.state().answers.insert(path.into(), answer);
    }

    /// The paths that were asked for since the last call.
    pub(super) fn take_paths(&self) -> Vec<String> {
        self.state().requests.drain(..).map(|request| request.path).collect()
    }
}

fn serve(mut stream: &TcpStream, state: &Mutex<State>) {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let path = head[0].split(' ').nth(1).unwrap().to_owned();
    let authorization = head.iter().find_map(|line| line.strip_prefix("authorization: "));

    let mut state = state.lock().unwrap();
    let not_found = Answer { status: 404, ..Answer::default() };
    let answer = state.answers.get(&path).cloned().unwrap_or(not_found);
    state.requests.push(Request { path, authorization: authorization.map(String::from) });

    let Answer { status, headers, body, withheld } = answer;
    let mut text = format!("HTTP/1.1 {status} X\r\nconnection: close\r\n");
    for (name, value) in headers {
        text += &format!("{name}: {value}\r\n");
    }
    text += &format!("content-length: {}\r\n\r\n", body.len());
    // The command may hang up on a wrong answer.
    let _ = stream.write_all(&[text.as_bytes(), &body[..body.len() - withheld]].concat());
}
