//! Who is calling, and with which settings: those of the call's headers, and those that its Flight session has kept.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use parking_lot::Mutex;
use tidegate_config::{Principal, Proof, Protocol};
use tidegate_model::{Context, ErrorKind, Result};
use tidegate_sql::text::quote_identifier;
use tonic::metadata::{KeyAndValueRef, MetadataMap};
use tonic::{Request, Response};

use super::service::Service;
use crate::frontend::Place;
use crate::{Credentials, Login, Session};

const COOKIE: &str = "arrow_flight_session_id";

/// What a client has set, until it closes its session.
#[derive(Debug, Default)]
pub struct Options {
    pub catalog: Option<String>,
    pub settings: Vec<(String, String)>,
}

/// All that a call's session is opened with, but for its user.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Terms {
    #[prost(string, optional, tag = "1")]
    catalog: Option<String>,
    #[prost(string, tag = "2")]
    application: String,
    #[prost(message, repeated, tag = "3")]
    of_headers: Vec<Setting>,
    #[prost(message, repeated, tag = "4")]
    kept: Vec<Setting>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Setting {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

/// A call's headers, and where it came from.
pub struct Call {
    headers: MetadataMap,
    peer: IpAddr,
}

pub struct Caller {
    pub session: Session,
    pub terms: Terms,
    /// None unless it has a Flight session.
    pub options: Option<(Bytes, Arc<Mutex<Options>>)>,
}

impl Call {
    pub fn of<T>(request: &Request<T>) -> Self {
        let peer =
            request.extensions().get::<(IpAddr, Arc<Place>)>().map_or(Ipv4Addr::UNSPECIFIED.into(), |(peer, _)| *peer);
        Self { headers: request.metadata().clone(), peer }
    }

    fn credentials(&self) -> Result<Credentials> {
        Credentials::from_header(self.headers.get("authorization").map(|value| value.as_encoded_bytes()))
    }

    fn cookie(&self) -> Option<Bytes> {
        let cookies = self
            .headers
            .get_all("cookie")
            .into_iter()
            .filter_map(|value| value.to_str().ok())
            .flat_map(|value| value.split(';'));
        let own = cookies.filter_map(|cookie| cookie.trim().strip_prefix(COOKIE)?.strip_prefix('=')).next_back()?;
        BASE64_URL_SAFE_NO_PAD.decode(own.trim_matches('"')).ok().map(Bytes::from).filter(|handle| !handle.is_empty())
    }
}

/// No handle ends the session.
pub fn set_cookie<T>(response: &mut Response<T>, handle: Option<&[u8]>) {
    let value = handle.map_or("; Max-Age=0".to_owned(), |handle| BASE64_URL_SAFE_NO_PAD.encode(handle));
    if let Ok(cookie) = format!("{COOKIE}={value}").parse() {
        response.metadata_mut().insert("set-cookie", cookie);
    }
}

impl Service {
    pub async fn principal(&self, call: &Call) -> Result<Principal> {
        let principal = self.router.log_in(call.credentials()?, call.peer).await?;
        match call.headers.get("user").filter(|_| matches!(principal.proof, Proof::None)) {
            Some(name) => Ok(Principal { name: text("user", name.as_encoded_bytes())?, ..principal }),
            None => Ok(principal),
        }
    }

    /// Gives a token for the calls that follow. It also stands for a Flight session, if it is a new one.
    pub async fn shake_hands(&self, call: &Call) -> Result<String> {
        let credentials = call.credentials()?;
        let is_new = !matches!(credentials, Credentials::Token(_));
        let (_, token) = self.router.issue_token(credentials, call.peer).await?;
        if is_new {
            self.sessions.replace(token.as_bytes(), &self.principal_of(&token, call).await?.name, Arc::default(), 0);
        }
        Ok(token)
    }

    async fn principal_of(&self, token: &str, call: &Call) -> Result<Principal> {
        let mut headers = call.headers.clone();
        headers.insert("authorization", format!("Bearer {token}").parse().context(ErrorKind::Internal, "a token")?);
        self.principal(&Call { headers, peer: call.peer }).await
    }

    pub async fn caller(&self, call: &Call) -> Result<Caller> {
        let principal = self.principal(call).await?;
        let options = match (call.cookie(), call.credentials()?) {
            // Carrying on without its settings could change what the client's queries mean.
            (Some(handle), _) => Some((handle.clone(), self.sessions.get(&handle, &principal.name)?)),
            (None, Credentials::Token(token)) => match self.sessions.get(token.as_bytes(), &principal.name) {
                Err(error) if self.router.is_issued(&token) => {
                    return Err(ErrorKind::LoginRefused.error(error.message));
                }
                found => found.ok().map(|options| (token.into(), options)),
            },
            (None, _) => None,
        };
        let mut terms = Terms::default();
        for header in call.headers.iter() {
            let KeyAndValueRef::Ascii(name, value) = header else { continue };
            let value = || text(name.as_str(), value.as_encoded_bytes());
            match name.as_str() {
                "catalog" | "database" => terms.catalog = Some(value()?),
                "application" => terms.application = value()?,
                "schema" => {
                    terms.of_headers.push(Setting { name: "search_path".into(), value: quote_identifier(&value()?) })
                }
                name if name.starts_with("tidegate.")
                    || ["search_path", "timezone", "statement_timeout"].contains(&name) =>
                {
                    terms.of_headers.push(Setting { name: name.to_owned(), value: value()? })
                }
                _ => {}
            }
        }
        if let Some(options) = options.as_ref().map(|(_, options)| options.lock()) {
            terms.catalog = options.catalog.clone().or(terms.catalog);
            terms.kept = options.settings.iter().cloned().map(|(name, value)| Setting { name, value }).collect();
        }
        Ok(Caller { session: self.open_session(principal, &terms)?, options, terms })
    }

    pub fn open_session(&self, principal: Principal, terms: &Terms) -> Result<Session> {
        let Terms { catalog, application, of_headers, kept } = terms.clone();
        let settings = of_headers.into_iter().map(|Setting { name, value }| (name, value)).collect();
        let login = Login { principal, catalog, application, protocol: Protocol::Flight, settings };
        let mut session = self.router.open_session(self.endpoint.direct(login))?;
        kept.iter().try_for_each(|Setting { name, value }| session.set(name, Some(value)))?;
        Ok(session)
    }
}

fn text(header: &str, bytes: &[u8]) -> Result<String> {
    str::from_utf8(bytes).map(str::to_owned).context(ErrorKind::InvalidEncoding, format_args!("the header {header}"))
}
