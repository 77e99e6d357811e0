//! The protocol's requests, and which of them may be repeated.

use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, LOCATION, RETRY_AFTER};
use reqwest::{Certificate, Method, RequestBuilder, StatusCode, redirect};
use tidegate_config::EngineSettings;
use tidegate_model::{Context, Error, ErrorKind, Result};
use tokio::sync::OnceCell;
use url::{Position, Url};

use crate::remote::{Access, CLIENT_NAME, Failure, Patience};

const STATEMENT: &str = "/v1/statement";
/// Trino aims for pages of a few MiB.
const LARGEST_PAGE: usize = 512 << 20;
/// Under the usual limits of servers, so that a write seldom meets a connection that is being closed.
const IDLE_CONNECTION: Duration = Duration::from_secs(15);
const CANCEL_ATTEMPTS_FOR: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(super) struct Client {
    pub access: Access,
    http: OnceCell<reqwest::Client>,
}

pub(super) struct Reply {
    pub headers: HeaderMap,
    pub body: Bytes,
}

struct Fault {
    error: Error,
    kind: FaultKind,
}

#[derive(Clone, Copy)]
enum FaultKind {
    /// Nothing was sent.
    NoConnection,
    /// The request may have arrived.
    Interrupted {
        retry_after: Option<Duration>,
    },
    Throttled {
        retry_after: Option<Duration>,
    },
    Refused,
    /// The request may have arrived, and repeating it would not help.
    Broken,
}

impl Client {
    pub fn new(settings: &EngineSettings) -> Result<Self> {
        Ok(Self { access: Access::new("Trino", settings)?, http: OnceCell::new() })
    }

    pub async fn info(&self) -> Result<Bytes> {
        let request = self.http().await?.get(self.url("/v1/info"));
        Ok(self.attempt(request).await.map_err(|fault| fault.error)?.body)
    }

    /// Sends a write only once. Gives up on a query soon, since another engine can still take it.
    pub async fn submit(&self, sql: Bytes, headers: HeaderMap, may_write: bool) -> Result<Reply, Failure> {
        let http = self.http().await.map_err(Failure::Settled)?;
        let mut patience = Patience::default();
        loop {
            let request = http.post(self.url(STATEMENT)).header(CONTENT_TYPE, "text/plain; charset=utf-8");
            let Fault { error, kind } = match self.attempt(request.headers(headers.clone()).body(sql.clone())).await {
                Ok(reply) => return Ok(reply),
                Err(fault) => fault,
            };
            if let FaultKind::Interrupted { retry_after } | FaultKind::Throttled { retry_after } = kind
                && !may_write
                && patience.wait(self.access.connect_timeout, retry_after).await
            {
                continue;
            }
            return Err(match kind {
                FaultKind::NoConnection | FaultKind::Throttled { .. } | FaultKind::Refused => Failure::Settled(error),
                FaultKind::Interrupted { .. } | FaultKind::Broken => Failure::Unsettled(error),
            });
        }
    }

    /// Trino answers a repeated request with the same page, so this is safe for writes too.
    pub async fn fetch(&self, uri: &str) -> Result<Reply> {
        self.persist(Method::GET, uri, self.access.response_timeout).await
    }

    pub async fn cancel(&self, uri: &str) {
        if let Err(error) = self.persist(Method::DELETE, uri, CANCEL_ATTEMPTS_FOR).await {
            tracing::debug!("cannot cancel a query: {}", error.message);
        }
    }

    /// Without this Trino takes a query whose reader is slow for abandoned. `uri` is of the last page fetched.
    pub async fn show_interest(&self, uri: &str) {
        // The next fetch reports whatever is wrong.
        self.persist(Method::GET, uri, Duration::ZERO).await.ok();
    }

    /// For an answer that is not Trino's.
    pub fn foreign(&self, why: impl Display) -> Error {
        self.access
            .unavailable(format_args!("did not answer as Trino does: {why}"))
            .with_hint("the engine's url must be that of Trino's coordinator")
    }

    async fn persist(&self, method: Method, uri: &str, limit: Duration) -> Result<Reply> {
        let (http, url) = (self.http().await?, self.follow(uri)?);
        let mut patience = Patience::default();
        loop {
            let Fault { error, kind } = match self.attempt(http.request(method.clone(), &url)).await {
                Ok(reply) => return Ok(reply),
                Err(fault) => fault,
            };
            let (limit, asked) = match kind {
                FaultKind::NoConnection => (limit.min(Patience::WITHOUT_A_LISTENER), None),
                FaultKind::Interrupted { retry_after } | FaultKind::Throttled { retry_after } => (limit, retry_after),
                FaultKind::Refused | FaultKind::Broken => return Err(error),
            };
            if !patience.wait(limit, asked).await {
                return Err(error);
            }
        }
    }

    /// Takes only the path of a `nextUri`. Behind a proxy Trino is often wrong about its own address, and the
    /// credentials must go nowhere else.
    fn follow(&self, uri: &str) -> Result<String> {
        let uri = Url::parse(uri).map_err(|why| self.foreign(format_args!("nextUri: {why}")))?;
        let path = &uri[Position::BeforePath..Position::AfterQuery];
        let start = path.find(STATEMENT).ok_or_else(|| self.foreign("nextUri is not a statement's"))?;
        Ok(self.url(&path[start..]))
    }

    fn url(&self, path: &str) -> String {
        format!("{}{path}", self.access.address.as_str().trim_end_matches('/'))
    }

    async fn attempt(&self, request: RequestBuilder) -> Result<Reply, Fault> {
        let mut response = request.send().await.map_err(|error| self.transport_fault(&error))?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.transport_fault(&error))? {
            if body.len() + chunk.len() > LARGEST_PAGE {
                let error = ErrorKind::TooLarge.error(format!("{} sent a page over 512 MiB", self.access.name));
                return Err(Fault { error, kind: FaultKind::Broken });
            }
            body.extend_from_slice(&chunk);
        }
        let reply = Reply { headers: std::mem::take(response.headers_mut()), body: body.into() };
        if response.status().is_success() { Ok(reply) } else { Err(self.status_fault(response.status(), &reply)) }
    }

    fn transport_fault(&self, error: &reqwest::Error) -> Fault {
        match (error.is_connect(), error.is_timeout()) {
            (true, _) => Fault { error: self.access.unreachable(error), kind: FaultKind::NoConnection },
            (_, true) => Fault { error: self.access.silent(), kind: FaultKind::Broken },
            _ => Fault { error: self.access.unreachable(error), kind: FaultKind::Interrupted { retry_after: None } },
        }
    }

    fn status_fault(&self, status: StatusCode, reply: &Reply) -> Fault {
        let header = |name| reply.headers.get(name).and_then(|value| value.to_str().ok());
        let retry_after = header(RETRY_AFTER).and_then(|seconds| seconds.trim().parse().ok()).map(Duration::from_secs);
        let text = String::from_utf8_lossy(&reply.body);
        let line: String = text.lines().next().unwrap_or_default().chars().take(200).collect();
        let said = if line.is_empty() || line.starts_with('<') { String::new() } else { format!(": {line}") };
        let error = self.access.unavailable(format_args!("answered {status}{said}"));
        let (error, kind) = match status.as_u16() {
            429 => (error, FaultKind::Throttled { retry_after }),
            502..=504 => (error, FaultKind::Interrupted { retry_after }),
            401 => (self.access.login_refused(), FaultKind::Refused),
            300..400 => {
                let target = header(LOCATION).and_then(|target| Url::parse(target).ok());
                let target = target.map_or("its target".into(), |target| target.origin().ascii_serialization());
                let hint = format!("redirects are not followed; if it is Trino, set the engine's url to {target}");
                (error.with_hint(hint), FaultKind::Refused)
            }
            404 | 410 => (error.with_hint("it has restarted, or the url is not its coordinator's"), FaultKind::Refused),
            400..500 => (error, FaultKind::Refused),
            _ => (error, FaultKind::Broken),
        };
        Fault { error, kind }
    }

    /// Built on first use, since reading the system's certificates takes a while.
    async fn http(&self) -> Result<&reqwest::Client> {
        self.http.get_or_try_init(async || build(&self.access)).await
    }
}

fn build(access: &Access) -> Result<reqwest::Client> {
    let mut headers = HeaderMap::new();
    headers.insert("x-trino-source", HeaderValue::from_static(CLIENT_NAME));
    headers.insert("x-trino-time-zone", HeaderValue::from_static("UTC"));
    // Without it, times are rounded to milliseconds.
    headers.insert("x-trino-client-capabilities", HeaderValue::from_static("PARAMETRIC_DATETIME"));
    // A token names its own user.
    if let Some(user) = access.user.as_deref().or(access.authorization.is_none().then_some(CLIENT_NAME)) {
        headers.insert("x-trino-user", HeaderValue::from_str(user).context(ErrorKind::Config, "user")?);
    }
    if let Some(authorization) = &access.authorization {
        let mut value = HeaderValue::from_str(authorization.expose()).context(ErrorKind::Config, "token")?;
        value.set_sensitive(true);
        headers.insert(AUTHORIZATION, value);
    }
    let mut builder = reqwest::Client::builder()
        .default_headers(headers)
        .user_agent(concat!("tidegate/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .no_proxy()
        .connect_timeout(access.connect_timeout)
        .read_timeout(access.response_timeout)
        .pool_idle_timeout(IDLE_CONNECTION)
        .tls_built_in_root_certs(access.address.scheme() == "https" && access.trusted.is_none());
    let trusted = Certificate::from_pem_bundle(access.trusted.as_deref().unwrap_or_default());
    for certificate in trusted.context(ErrorKind::Config, "ca_file")? {
        builder = builder.add_root_certificate(certificate);
    }
    builder.build().context(ErrorKind::Config, "cannot set up HTTP")
}
