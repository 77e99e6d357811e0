//! Sending calls to a catalog.
//!
//! - A read is tried again after a broken connection, 429, 502, 503 or 504, within the catalog's `timeout`.
//! - Any call but a commit is sent once more with a new token after a 401.
//! - A commit is sent once. Unless it never left, or the catalog plainly refused it, its outcome is unknown.

use std::collections::HashSet;
use std::sync::OnceLock;
use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE, IF_NONE_MATCH};
use http::{Method, StatusCode};
use tidegate_config::CatalogSettings;
use tidegate_model::{Context, Error, ErrorKind, Host, Result};
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep, timeout_at};

use super::answer::{Answer, root_cause};
use super::call::{CREDENTIALS, Call, REGISTER, TABLE, TABLES};
use super::login::Login;
use super::wire::{Page, ServerConfig};
use crate::catalog::Properties;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const READ_RETRIES: u32 = 4;
const FIRST_PAUSE_MS: u64 = 50;

#[derive(Debug)]
pub(super) struct Client {
    name: String,
    uri: String,
    warehouse: Option<String>,
    timeout: Duration,
    wants_credentials: bool,
    login: Login,
    pub host: Host,
    /// Without the system's certificates, and with them. Reading those is much of a short command's time.
    http: [OnceCell<reqwest::Client>; 2],
    server: OnceLock<Server>,
}

/// What `/v1/config` said.
pub(super) struct Server {
    /// Ends in `/v1` or in the prefix.
    base: String,
    /// Empty if the server does not list them.
    endpoints: HashSet<String>,
    pub properties: Properties,
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.base)
    }
}

impl Server {
    pub fn lists(&self, call: &Call<'_>) -> bool {
        self.endpoints.contains(&call.endpoint())
    }
}

/// Why an attempt has no answer.
enum Failure {
    NotSent(Error),
    MaybeSent(Error),
}

impl Client {
    pub fn new(name: &str, settings: &CatalogSettings, host: Host) -> Self {
        let uri = settings.uri.expose().trim_end_matches('/').to_owned();
        Self {
            name: name.to_owned(),
            warehouse: settings.warehouse.clone(),
            timeout: settings.timeout.unwrap_or(DEFAULT_TIMEOUT),
            wants_credentials: settings.vended_credentials.unwrap_or(!settings.storage.has_credentials()),
            login: Login::new(settings, &uri, host.clock.clone()),
            uri,
            host,
            http: Default::default(),
            server: OnceLock::new(),
        }
    }

    /// Names the catalog, and what was asked of it.
    pub fn blame(&self, call: &Call<'_>, error: Error) -> Error {
        error.about(format_args!("catalog {} at {}: cannot {}", self.name, self.uri, call.purpose))
    }

    /// The error for an answer that the caller has no better name for.
    pub fn refusal(&self, call: &Call<'_>, answer: &Answer) -> Error {
        let complaint = answer.complaint();
        let error = match answer.status.as_u16() {
            400 | 422 => ErrorKind::InvalidParameter.error(complaint),
            401 | 419 => ErrorKind::PermissionDenied.error(complaint).with_hint(self.login.advice()),
            403 => ErrorKind::PermissionDenied.error(format!("no permission: {complaint}")),
            404 | 413 | 429 => ErrorKind::Unavailable.error(complaint),
            405 | 406 => ErrorKind::Unsupported.error(complaint),
            409 => ErrorKind::Conflict.error(complaint),
            _ if call.is_commit() => ErrorKind::CommitUnknown.error(complaint),
            501 => ErrorKind::Unsupported.error(complaint),
            _ => ErrorKind::Unavailable.error(complaint),
        };
        self.blame(call, error)
    }

    /// Callers do not queue behind one another here, so that a catalog that hangs costs each only one `timeout`.
    pub async fn server(&self) -> Result<&Server> {
        if let Some(server) = self.server.get() {
            return Ok(server);
        }
        let query = self.warehouse.clone().map(|warehouse| ("warehouse", warehouse));
        let call = Call { query, ..Call::new(Method::GET, "config", "read its configuration") };
        let answer = self.exchange(&call, &format!("{}/v1/{}", self.uri, call.path_and_query("")?)).await?;
        if answer.status == StatusCode::NOT_FOUND {
            return Err(self.refusal(&call, &answer).with_hint("Check the catalog's uri and warehouse."));
        }
        let config: ServerConfig = self.read(&call, &answer)?;
        // A server behind a proxy that ends TLS may name itself by `http://`, which would expose the token.
        let moved =
            config.overrides.0.get("uri").filter(|uri| uri.starts_with("https:") || self.uri.starts_with("http:"));
        let uri = moved.unwrap_or(&self.uri).trim_end_matches('/').to_owned();
        let properties: Properties = config.defaults.0.into_iter().chain(config.overrides.0).collect();
        let prefix = properties.get("prefix").map_or("", |prefix| prefix.trim_matches('/'));
        let base = format!("{uri}/v1/{prefix}").trim_end_matches('/').to_owned();
        Ok(self.server.get_or_init(|| Server { base, endpoints: config.endpoints.unwrap_or_default(), properties }))
    }

    pub async fn send(&self, call: &Call<'_>) -> Result<Answer> {
        let server = self.server().await?;
        if !server.endpoints.is_empty() && !server.lists(call) {
            return Err(
                self.blame(call, ErrorKind::Unsupported.error(format!("it does not offer {}", call.endpoint())))
            );
        }
        let separator = server.properties.get("namespace-separator").map_or("%1F", String::as_str);
        let path = call.path_and_query(separator).map_err(|error| self.blame(call, error))?;
        self.exchange(call, &format!("{}/{path}", server.base)).await
    }

    /// The body of a successful answer.
    pub fn read<'a, T: serde::Deserialize<'a>>(&self, call: &Call<'_>, answer: &'a Answer) -> Result<T> {
        self.succeeded(call, answer)?;
        answer.json().map_err(|error| self.blame(call, error))
    }

    pub fn succeeded(&self, call: &Call<'_>, answer: &Answer) -> Result<()> {
        if answer.status.is_success() { Ok(()) } else { Err(self.refusal(call, answer)) }
    }

    /// All pages of a list. It is empty if the first answer has one of the statuses in `absent`.
    pub async fn pages(&self, mut call: Call<'_>, absent: &[u16]) -> Result<Vec<Page>> {
        let (mut pages, mut tokens) = (Vec::new(), HashSet::new());
        loop {
            let answer = self.send(&call).await?;
            if pages.is_empty() && absent.contains(&answer.status.as_u16()) {
                return Ok(pages);
            }
            let mut page: Page = self.read(&call, &answer)?;
            let next = page.next_page_token.take().filter(|token| !token.is_empty());
            pages.push(page);
            let Some(token) = next else { return Ok(pages) };
            if !tokens.insert(token.clone()) {
                return Err(self.blame(&call, ErrorKind::Unavailable.error("it repeats a page token")));
            }
            call.query = Some(("pageToken", token));
        }
    }

    async fn exchange(&self, call: &Call<'_>, url: &str) -> Result<Answer> {
        let deadline = Instant::now() + self.timeout;
        let (mut retries, mut has_new_token) = (0, false);
        loop {
            let outcome = self.attempt(call, url, deadline).await;
            if let Ok(answer) = &outcome
                && matches!(answer.status.as_u16(), 401 | 419)
                && !has_new_token
                && self.login.forget(answer.secret.as_ref()).await
            {
                if call.is_commit() {
                    // Nothing has changed, so the committer may start again from fresh metadata.
                    return Err(self.blame(call, ErrorKind::Conflict.error(answer.complaint())));
                }
                has_new_token = true;
                continue;
            }
            let pause = self.pause(&outcome, retries).filter(|_| call.method == Method::GET && retries < READ_RETRIES);
            if let Some(pause) = pause.filter(|pause| *pause < deadline.saturating_duration_since(Instant::now())) {
                sleep(pause).await;
                retries += 1;
                continue;
            }
            return outcome.map_err(|failure| match failure {
                Failure::MaybeSent(error) if call.is_commit() => {
                    self.blame(call, Error { kind: ErrorKind::CommitUnknown, ..error })
                }
                Failure::MaybeSent(error) | Failure::NotSent(error) => self.blame(call, error),
            });
        }
    }

    /// How long to wait before trying again, if that could help.
    fn pause(&self, outcome: &Result<Answer, Failure>, retries: u32) -> Option<Duration> {
        let shortest = FIRST_PAUSE_MS << retries;
        let backoff = Duration::from_millis(shortest + self.host.entropy.bits() % shortest);
        match outcome {
            Ok(answer) if matches!(answer.status.as_u16(), 429 | 502..=504) => {
                Some(answer.retry_after(self.host.clock.now()).map_or(backoff, |asked| asked.max(backoff)))
            }
            Ok(_) => None,
            Err(Failure::NotSent(error) | Failure::MaybeSent(error)) => {
                (error.kind == ErrorKind::Unavailable).then_some(backoff)
            }
        }
    }

    async fn attempt(&self, call: &Call<'_>, url: &str, deadline: Instant) -> Result<Answer, Failure> {
        let silence = |whose| ErrorKind::Unavailable.error(format!("{whose} gave no answer in {:?}", self.timeout));
        let prepare = async {
            let http = self.http(!url.starts_with("http://") || matches!(self.login, Login::OAuth2(_))).await?;
            let mut request = self.request(call, url)?;
            let secret = self.login.authorize(&mut request, http).await?;
            Ok((http, request.try_into().context(ErrorKind::Config, url)?, secret))
        };
        let prepared = timeout_at(deadline, prepare).await.unwrap_or_else(|_| Err(silence("the login service")));
        let (http, request, secret) = prepared.map_err(Failure::NotSent)?;
        let answer = timeout_at(deadline, Answer::receive(http.execute(request), secret)).await;
        answer.map_err(|_| Failure::MaybeSent(silence("it")))?.map_err(|error| {
            let failed = |what| ErrorKind::Unavailable.error(format!("{what}: {}", root_cause(&error)));
            match error.is_connect() {
                true => Failure::NotSent(failed("it is unreachable")),
                false => Failure::MaybeSent(failed("the connection broke")),
            }
        })
    }

    fn request(&self, call: &Call<'_>, url: &str) -> Result<http::Request<Vec<u8>>> {
        // A signature must cover the URL as it is sent.
        let url = url::Url::parse(url).context(ErrorKind::Config, url)?;
        let mut request = http::Request::builder().method(&call.method).uri(url.as_str());
        request = request.header(ACCEPT, "application/json");
        let vends = matches!(
            (&call.method, call.route),
            (&Method::GET, TABLE | CREDENTIALS) | (&Method::POST, TABLES | REGISTER)
        );
        if vends && self.wants_credentials {
            request = request.header("X-Iceberg-Access-Delegation", "vended-credentials");
        }
        if let Some(etag) = &call.etag {
            request = request.header(IF_NONE_MATCH, etag);
        }
        if call.body.is_some() {
            request = request.header(CONTENT_TYPE, "application/json");
        }
        let body = call.body.as_ref().map(|body| body.to_string().into_bytes());
        request.body(body.unwrap_or_default()).context(ErrorKind::Config, url)
    }

    async fn http(&self, may_use_tls: bool) -> Result<&reqwest::Client> {
        let build = async || {
            // Following a redirect would send a commit again.
            let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
            // Under the usual limits of servers, so that a commit seldom meets a connection that is being closed.
            let builder = builder.connect_timeout(CONNECT_TIMEOUT).pool_idle_timeout(Duration::from_secs(15));
            let builder = builder.tls_built_in_root_certs(may_use_tls);
            builder.user_agent(concat!("tidegate/", env!("CARGO_PKG_VERSION"))).build()
        };
        self.http[usize::from(may_use_tls)]
            .get_or_try_init(build)
            .await
            .context(ErrorKind::Config, "cannot set up HTTP")
    }
}
