//! Everything before the first query: encryption requests, cancel requests, the version, and the login.

use pgwire::messages::startup::{Authentication, BackendKeyData, NegotiateProtocolVersion, SecretKey};
use tidegate_config::{Principal, Proof, Protocol};
use tidegate_model::{Error, ErrorKind, Result};
use tokio_rustls::TlsAcceptor;

use super::authentication::authenticate;
use super::request::Reader;
use crate::frontend::tls_required;
use crate::frontend::wire::{Flow, Wire};
use crate::replicas::Message;
use crate::{Login, Router, Session};

const VERSION_3_0: i32 = 3 << 16;
const CANCEL_REQUEST: i32 = 80_877_102;
const SSL_REQUEST: i32 = 80_877_103;
const GSS_REQUEST: i32 = 80_877_104;

pub fn welcome(wire: &mut Wire, session: &Session) -> Result<()> {
    wire.reads_ahead = true;
    wire.send(Authentication::Ok)?;
    wire.send(BackendKeyData::new(session.seat.process, SecretKey::I32(session.seat.secret)))
}

/// Gives no login for a connection that only came to cancel a query. That needs no TLS, as most drivers use none for it.
pub async fn negotiate(wire: &mut Wire, router: &Router, tls: Option<TlsAcceptor>) -> Flow<Option<Login>> {
    if let Some(acceptor) = &tls
        && wire.starts_with_tls().await
    {
        wire.encrypt(acceptor).await?;
    }
    loop {
        let body = wire.read_startup().await?;
        let mut reader = Reader::message(&body);
        match reader.i32()? {
            SSL_REQUEST if let Some(acceptor) = tls.as_ref().filter(|_| !wire.is_encrypted()) => {
                wire.output.push(b'S');
                wire.encrypt(acceptor).await?;
            }
            SSL_REQUEST | GSS_REQUEST => wire.output.push(b'N'),
            CANCEL_REQUEST => {
                // The protocol has no answer to it.
                router.deliver(Message::CancelBySecret { process: reader.i32()?, secret: reader.i32()? }).await.ok();
                return Ok(None);
            }
            _ if tls.is_some() && !wire.is_encrypted() => return Err(tls_required().into()),
            version if version >> 16 == 3 => {
                wire.claim_place()?;
                let (login, extensions) = parameters(reader)?;
                if version != VERSION_3_0 || !extensions.is_empty() {
                    wire.send(NegotiateProtocolVersion::new(VERSION_3_0, extensions))?;
                }
                return Ok(Some(Login {
                    principal: authenticate(wire, router, &login.principal.name).await?,
                    ..login
                }));
            }
            version => {
                let problem = format!("protocol {}.{} is not supported: use 3.0", version >> 16, version & 0xffff);
                return Err(ErrorKind::Unsupported.error(problem).into());
            }
        }
    }
}

/// The login, as yet unproven, and the protocol extensions that the client asked for.
fn parameters(mut reader: Reader) -> Result<(Login, Vec<String>)> {
    let (mut user, mut catalog) = ("", None);
    let (mut settings, mut named, mut extensions) = (Vec::new(), Vec::new(), Vec::new());
    loop {
        let name = reader.string()?;
        if name.is_empty() {
            break;
        }
        match (name, reader.string()?) {
            ("user", value) => user = value,
            ("database", value) => catalog = (!value.is_empty()).then(|| value.to_owned()),
            ("options", value) => settings = options(value)?,
            ("replication", "false" | "off" | "no" | "0") => {}
            ("replication", _) => return Err(Error::unsupported("replication")),
            _ if name.starts_with("_pq_.") => extensions.push(name.to_owned()),
            (_, value) => named.push((name.to_owned(), value.to_owned())),
        }
    }
    reader.finish()?;
    if user.is_empty() {
        return Err(ErrorKind::Protocol.error("the start-up message names no user"));
    }
    // As in PostgreSQL, a parameter of its own wins over the same one in `options`.
    settings.append(&mut named);
    let application = settings.extract_if(.., |(name, _)| name == "application_name").last().unwrap_or_default().1;
    let principal = Principal { name: user.to_owned(), proof: Proof::None };
    Ok((Login { principal, catalog, application, protocol: Protocol::Postgres, settings }, extensions))
}

/// Settings written as `-c name=value`, `-cname=value` or `--name=value`.
fn options(text: &str) -> Result<Vec<(String, String)>> {
    let mut words = words(text).into_iter();
    let mut settings = Vec::new();
    while let Some(word) = words.next() {
        let setting = match word.as_str() {
            "-c" => words.next(),
            _ => word.strip_prefix("-c").or(word.strip_prefix("--")).map(str::to_owned),
        };
        let Some((name, value)) = setting.as_deref().and_then(|setting| setting.split_once('=')) else {
            return Err(ErrorKind::Syntax.error(format!("the options \"{text}\" are not of the form -c name=value")));
        };
        settings.push((name.replace('-', "_"), value.to_owned()));
    }
    Ok(settings)
}

/// Splits at the spaces that no backslash escapes.
fn words(text: &str) -> Vec<String> {
    let (mut words, mut word) = (Vec::new(), String::new());
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.extend(characters.next()),
            _ if character.is_ascii_whitespace() => words.push(std::mem::take(&mut word)),
            _ => word.push(character),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}
