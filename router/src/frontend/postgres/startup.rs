//! Everything before the first query: encryption requests, cancel requests, the version, and the login.

use std::time::Duration;

use pgwire::messages::startup::{Authentication, BackendKeyData, NegotiateProtocolVersion, SecretKey};
use tidegate_config::Protocol;
use tidegate_model::{Error, ErrorKind, Result};

use super::cancel::{CancelKey, CancelKeys};
use super::request::Reader;
use super::wire::{Failure, Flow, Wire};
use crate::Login;

const VERSION_3_0: i32 = 3 << 16;
const CANCEL_REQUEST: i32 = 80_877_102;
const SSL_REQUEST: i32 = 80_877_103;
const GSS_REQUEST: i32 = 80_877_104;
const STARTUP_TIMEOUT: Duration = Duration::from_secs(60);

/// Gives no login for a connection that only came to cancel a query.
pub async fn negotiate(wire: &mut Wire, keys: &CancelKeys) -> Flow<Option<Login>> {
    tokio::time::timeout(STARTUP_TIMEOUT, read_login(wire, keys)).await.unwrap_or(Err(Failure::Disconnected))
}

pub fn welcome(wire: &mut Wire, key: &CancelKey) -> Result<()> {
    wire.send(Authentication::Ok)?;
    wire.send(BackendKeyData::new(key.process, SecretKey::I32(key.secret)))
}

async fn read_login(wire: &mut Wire, keys: &CancelKeys) -> Flow<Option<Login>> {
    loop {
        let body = wire.read_startup().await?;
        let mut reader = Reader::message(&body);
        match reader.i32()? {
            SSL_REQUEST | GSS_REQUEST => wire.output().push(b'N'),
            CANCEL_REQUEST => {
                keys.cancel(reader.i32()?, reader.i32()?);
                return Ok(None);
            }
            version if version >> 16 == 3 => {
                let (login, extensions) = parameters(reader)?;
                if version != VERSION_3_0 || !extensions.is_empty() {
                    wire.send(NegotiateProtocolVersion::new(VERSION_3_0, extensions))?;
                }
                return Ok(Some(login));
            }
            version => {
                let problem = format!("protocol {}.{} is not supported: use 3.0", version >> 16, version & 0xffff);
                return Err(ErrorKind::Unsupported.error(problem).into());
            }
        }
    }
}

/// The login, and the protocol extensions that the client asked for.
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
    Ok((Login { user: user.to_owned(), catalog, application, protocol: Protocol::Postgres, settings }, extensions))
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
