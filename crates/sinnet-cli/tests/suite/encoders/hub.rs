//! Downloading and the cache, against a mock of the hub.

use std::fs;
use std::path::PathBuf;

use super::mock_hub::{Answer, COMMIT, MockHub, WEIGHTS, content, file_path};
use super::with_encoders;
use crate::Workspace;

const OFFLINE: (&str, &str) = ("HF_HUB_OFFLINE", "1");

/// Someone whose cache is in the workspace, and whose hub is the mock.
struct User {
    workspace: Workspace,
    hub: MockHub,
}

struct Printed {
    is_success: bool,
    output: String,
    messages: String,
}

impl User {
    fn new() -> Self {
        let workspace = with_encoders();
        workspace.write("texts.txt", "good\n");
        Self { workspace, hub: MockHub::start() }
    }

    fn embed(&self, model: &str, variables: &[(&str, &str)]) -> Printed {
        let mut command = self.workspace.command(&format!("embed {model} texts.txt"));
        // The real token, cache and proxies of whoever runs the tests stay out of it.
        command.env_clear().env("HF_ENDPOINT", &self.hub.address);
        command.env("HF_HOME", self.workspace.path("home")).envs(variables.iter().copied());
        let printed = command.output().unwrap();
        Printed {
            is_success: printed.status.success(),
            output: String::from_utf8(printed.stdout).unwrap(),
            messages: String::from_utf8(printed.stderr).unwrap(),
        }
    }

    #[track_caller]
    fn gets_vectors(&self, model: &str, variables: &[(&str, &str)]) {
        let printed = self.embed(model, variables);
        assert_eq!(printed.messages, "");
        assert_eq!(printed.output, self.workspace.ok("embed embedder texts.txt"));
    }

    #[track_caller]
    fn is_told(&self, model: &str, variables: &[(&str, &str)], expected: &str) {
        let Printed { is_success, messages, .. } = self.embed(model, variables);
        assert!(!is_success && messages.contains(expected), "{messages:?} lacks {expected:?}");
    }

    fn cached(&self, path: &str) -> PathBuf {
        self.workspace.path("home/hub/models--acme--tiny").join(path)
    }
}

#[test]
fn a_model_is_downloaded_once_into_the_python_clients_layout() {
    let user = User::new();
    user.gets_vectors("acme/tiny", &[]);
    assert_eq!(user.hub.take_paths().len(), 3 + 7);
    assert_eq!(fs::read_to_string(user.cached("refs/main")).unwrap(), COMMIT);
    assert!(user.cached(&format!("trees/{COMMIT}.json")).is_file());
    assert!(user.cached(&format!(".no_exist/{COMMIT}/tokenizer.json")).is_file());
    #[cfg(unix)]
    {
        let link = user.cached(&format!("snapshots/{COMMIT}/1_Pooling/config.json"));
        assert!(fs::read_link(link).unwrap().starts_with("../../../blobs"));
    }

    user.gets_vectors("acme/tiny", &[]);
    user.gets_vectors("acme/tiny", &[OFFLINE]);
    user.gets_vectors(&format!("acme/tiny@{COMMIT}"), &[]);
    assert_eq!(user.hub.take_paths(), [""; 0]);

    // Another revision of the same commit needs none of its files again.
    user.gets_vectors("acme/tiny@refs/pr/1", &[]);
    assert_eq!(user.hub.take_paths().len(), 3);
}

#[test]
fn a_cache_without_a_listing_works_when_the_hub_does_not() {
    let user = User::new();
    user.gets_vectors("acme/tiny", &[]);
    fs::remove_dir_all(user.cached("trees")).unwrap();
    user.hub.take_paths();
    user.gets_vectors("acme/tiny", &[]);
    assert_eq!(user.hub.take_paths(), [""; 0]);

    fs::remove_dir_all(user.cached(".no_exist")).unwrap();
    let answers = std::mem::take(&mut user.hub.state().answers);
    user.gets_vectors("acme/tiny", &[OFFLINE]);
    user.gets_vectors("acme/tiny", &[]);
    assert_eq!(user.hub.take_paths().len(), 1);

    // Nothing now says whether the model has this file, on which its vectors depend.
    fs::remove_file(user.cached(&format!("snapshots/{COMMIT}/modules.json"))).unwrap();
    let printed = user.embed("acme/tiny", &[OFFLINE]);
    assert!(!printed.is_success && printed.messages.contains("modules.json is missing"));
    fs::remove_dir_all(user.cached(&format!("snapshots/{COMMIT}/1_Pooling"))).unwrap();
    let printed = user.embed("acme/tiny", &[OFFLINE]);
    assert!(printed.is_success && printed.messages.contains("going on without modules.json"));
    user.hub.state().answers = answers;
    user.gets_vectors("acme/tiny", &[]);
}

#[test]
fn a_bad_download_leaves_nothing_and_is_made_again() {
    let user = User::new();
    let weights = content(WEIGHTS);
    let mut flipped = weights.clone();
    flipped[9000] ^= 1;
    let path = file_path(WEIGHTS);
    for (answer, expected) in [
        (Answer::ok(flipped), "model.safetensors: the download is damaged"),
        (Answer::ok(&weights[1..]), "bytes that are listed"),
        (Answer::ok(weights.repeat(2)), "bytes that are listed"),
        (Answer { withheld: 100, ..Answer::ok(weights.clone()) }, "the download broke off"),
        (
            Answer { status: 503, ..Answer::default() },
            "answered 503 Service Unavailable; try again",
        ),
        (Answer::with_header(403, "x-error-code", "GatedRepo"), "ask for access"),
        (Answer::with_header(307, "location", &path), "redirects more than 10 times"),
    ] {
        user.hub.set(&path, answer);
        user.is_told("acme/tiny", &[], expected);
        assert_eq!(fs::read_dir(user.cached("blobs")).unwrap().count(), 6);
    }
    user.is_told("acme/tiny", &[OFFLINE], "not in the hub's cache: HF_HUB_OFFLINE is set");

    user.hub.set(&path, Answer::ok(weights));
    user.hub.take_paths();
    user.gets_vectors("acme/tiny", &[]);
    assert_eq!(user.hub.take_paths(), [path]);
}

#[test]
fn the_token_goes_to_the_hub_alone() {
    let user = User::new();
    let storage = MockHub::empty();
    let elsewhere = format!("{}/first", storage.address);
    user.hub.set(&file_path(WEIGHTS), Answer::with_header(307, "location", "/renamed"));
    user.hub.set("/renamed", Answer::with_header(302, "location", &elsewhere));
    storage.set("/first", Answer::with_header(302, "location", "/second"));
    storage.set("/second", Answer::ok(content(WEIGHTS)));
    fs::create_dir(user.workspace.path("home")).unwrap();
    user.workspace.write("home/token", "saved\n");

    let tokens = |hub: &MockHub| {
        let mut state = hub.state();
        let mut tokens: Vec<_> =
            state.requests.drain(..).map(|request| request.authorization).collect();
        tokens.dedup();
        tokens
    };
    user.gets_vectors("acme/tiny", &[("HF_HUB_CACHE", "first-cache")]);
    assert_eq!(tokens(&user.hub), [Some("Bearer saved".into())]);
    user.gets_vectors("acme/tiny", &[("HF_HUB_CACHE", "second-cache"), ("HF_TOKEN", "given")]);
    assert_eq!(tokens(&user.hub), [Some("Bearer given".into())]);
    assert_eq!(tokens(&storage), [None]);
}

#[test]
fn a_mistyped_path_is_never_sent_to_the_hub() {
    let user = User::new();
    fs::create_dir(user.workspace.path("acme")).unwrap();
    let absolute = user.workspace.path("absent").display().to_string();
    for path in
        ["acme/tiny", "./tiny", "../tiny", "tiny", "a/b/c", "out/tiny/", "out/m.onnx", &absolute]
    {
        user.is_told(path, &[], &format!("{path}: there is no model folder of this name"));
    }
    user.is_told("other/tiny", &[OFFLINE], "in the hub's cache: HF_HUB_OFFLINE is set");
    assert_eq!(user.hub.take_paths(), [""; 0]);

    user.gets_vectors("hf://acme/tiny", &[]);
}

#[test]
fn an_unknown_model_is_named_and_leaves_no_trace() {
    let user = User::new();
    user.is_told("acme/other", &[], "acme/other: there is no model folder of this name");
    user.is_told("acme/other", &[], "404 Not Found; check the name");
    let no_revision = Answer::with_header(404, "x-error-code", "RevisionNotFound");
    user.hub.set("/api/models/acme/tiny/revision/v2", no_revision);
    user.is_told("acme/tiny@v2", &[], "the model has no such revision");
    user.hub.set("/api/models/acme/tiny/revision/main", Answer::ok("<html>Log in</html>"));
    user.is_told("acme/tiny", &[], "the hub's answer cannot be read");
    assert!(!user.workspace.path("home").exists());

    user.hub.take_paths();
    user.is_told("roberta-base", &[], "404");
    assert_eq!(user.hub.take_paths(), ["/api/models/FacebookAI/roberta-base/revision/main"]);
}
