//! Requests to the hub: its address, the user's token, certificates, redirects and refusals.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, fs};

use sinnet_base::{Error, Result};
use ureq::Agent;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::source::environment::{hugging_face_home, is_on, path, variable};

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
const MAX_REDIRECTS: usize = 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the hub may stay silent, unless `HF_HUB_DOWNLOAD_TIMEOUT` says otherwise.
const DEFAULT_SILENT_SECONDS: u32 = 30;

pub(super) type Response = ureq::http::Response<ureq::Body>;

pub(super) struct Client {
    agent: Agent,
    /// The hub's address, without a slash at the end.
    endpoint: String,
    token: Option<String>,
}

impl Client {
    /// The agent reads the variables for proxies itself.
    pub(super) fn from_environment() -> Self {
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| DEFAULT_ENDPOINT.into());
        let silent_seconds = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|text| text.parse().ok());
        let silent_seconds =
            silent_seconds.filter(|&seconds| seconds > 0).unwrap_or(DEFAULT_SILENT_SECONDS);
        let config = Agent::config_builder()
            .user_agent(concat!("sinnet/", env!("CARGO_PKG_VERSION")))
            .tls_config(tls_config())
            .https_only(endpoint.starts_with("https://"))
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_resolve(Some(CONNECT_TIMEOUT))
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_read(Some(Duration::from_secs(silent_seconds.into())))
            .build();
        let endpoint = endpoint.trim_end_matches('/').to_owned();
        Self { agent: config.new_agent(), endpoint, token: token() }
    }

    /// Asks for a path on the hub, or for a whole address that the hub gave.
    ///
    /// Redirects are followed here, so that the token goes to the hub's own host and port alone.
    pub(super) fn get(&self, target: &str) -> Result<Response> {
        let is_path = target.starts_with('/');
        let mut address =
            if is_path { format!("{}{target}", self.endpoint) } else { target.into() };
        for _ in 0..=MAX_REDIRECTS {
            let host = origin(&address);
            let mut request = self.agent.get(&address);
            if let Some(token) = &self.token
                && host == origin(&self.endpoint)
            {
                request = request.header("authorization", format!("Bearer {token}"));
            }
            let unreachable = |error| Error::invalid(error).at(format!("cannot reach {host}"));
            let response = request.call().map_err(unreachable)?;
            if response.status().is_success() {
                return Ok(response);
            }
            let location =
                header(&response, "location").filter(|_| response.status().is_redirection());
            address = match location {
                Some(path) if path.starts_with('/') => format!("{host}{path}"),
                Some(whole_address) => whole_address.to_owned(),
                None => return Err(self.refusal(host, &response)),
            };
        }
        Err(Error::invalid(format!("the hub redirects more than {MAX_REDIRECTS} times")))
    }

    fn refusal(&self, host: &str, response: &Response) -> Error {
        let status = response.status();
        let advice = match (header(response, "x-error-code"), status.as_u16()) {
            (Some("RevisionNotFound"), _) => "; the model has no such revision",
            (Some("GatedRepo"), _) => "; ask for access on the model's page, and set HF_TOKEN",
            // The hub does not tell a private model from one that does not exist.
            (_, 401 | 403 | 404) if self.token.is_some() => "; check the name and your token",
            (_, 401 | 403 | 404) => "; check the name, and for a private model set HF_TOKEN",
            (_, 429 | 500..) => "; try again later",
            _ => "",
        };
        Error::invalid(format!("{host} answered {status}{advice}"))
    }
}

/// Leaves out the token.
impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("endpoint", &self.endpoint).finish_non_exhaustive()
    }
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// The scheme, host and port of an address.
fn origin(address: &str) -> &str {
    let end = address.match_indices('/').nth(2).map_or(address.len(), |(index, _)| index);
    &address[..end]
}

/// A name as one part of an address's path.
pub(super) fn escaped(name: &str) -> String {
    let mut escaped = String::new();
    for byte in name.bytes() {
        if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
            escaped.push(byte.into());
        } else {
            escaped += &format!("%{byte:02X}");
        }
    }
    escaped
}

fn token() -> Option<String> {
    if is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
        return None;
    }
    let saved = || {
        let file = path("HF_TOKEN_PATH").or_else(|| Some(hugging_face_home()?.join("token")))?;
        fs::read_to_string(file).ok()
    };
    let token =
        variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN")).or_else(saved)?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}

/// Trusts the system's certificates, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`.
fn tls_config() -> TlsConfig {
    let found = rustls_native_certs::load_native_certs().certs;
    let roots: Vec<Certificate> =
        found.iter().map(|certificate| Certificate::from_der(certificate).to_owned()).collect();
    let is_chosen = variable("SSL_CERT_FILE").is_some() || variable("SSL_CERT_DIR").is_some();
    // A slim container has no certificates. There Mozilla's list, which is built in, stands in.
    let roots = if roots.is_empty() && !is_chosen {
        RootCerts::WebPki
    } else {
        RootCerts::Specific(Arc::new(roots))
    };
    // Deprecated for lacking post-quantum key exchange. The provider that has it is a large C build.
    #[allow(deprecated)]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    TlsConfig::builder().root_certs(roots).unversioned_rustls_crypto_provider(provider).build()
}
