//! Who a client is. Every listener asks here.

mod issued;
mod issuer;
pub(crate) mod scram;
mod throttle;

use std::net::IpAddr;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::digest::{SHA256, digest};
use ring::rand::SystemRandom;
use tidegate_config::{Config, PasswordHash, Principal, Proof, TOKEN_USER, TokenHash};
use tidegate_model::{Context, Error, ErrorKind, Result};

use crate::Router;
use issued::Issued;
pub use issued::SESSION_LIFETIME;
use issuer::Issuer;
pub use scram::hash_password;
use throttle::Throttle;

/// Who a client is that gives no name, where there are no logins.
const ANONYMOUS: &str = "anonymous";

pub enum Credentials {
    None,
    Password {
        user: String,
        password: String,
    },
    /// An API token, a JWT, or a token from [`Router::issue_token`].
    Token(String),
}

impl Credentials {
    /// From an `Authorization` header. The user [`TOKEN_USER`] has a token for its password.
    pub fn from_header(header: Option<&[u8]>) -> Result<Self> {
        let Some(header) = header else { return Ok(Self::None) };
        let read = || {
            let (scheme, value) = str::from_utf8(header).ok()?.trim().split_once(' ')?;
            if !scheme.eq_ignore_ascii_case("basic") {
                return scheme.eq_ignore_ascii_case("bearer").then(|| Self::Token(value.trim().to_owned()));
            }
            // Some clients leave the padding out.
            let pair = base64::prelude::BASE64_STANDARD_NO_PAD.decode(value.trim().trim_end_matches('=')).ok()?;
            str::from_utf8(&pair).ok()?.split_once(':').map(|(user, password)| Self::of(user, password))
        };
        read().ok_or_else(|| {
            ErrorKind::InvalidAuthorization.error("the Authorization header is neither Basic nor Bearer")
        })
    }

    pub fn of(user: &str, password: &str) -> Self {
        match user {
            TOKEN_USER => Self::Token(password.to_owned()),
            _ => Self::Password { user: user.to_owned(), password: password.to_owned() },
        }
    }
}

#[derive(Debug)]
pub(crate) struct Gate {
    throttle: Throttle,
    issuer: Issuer,
    pub issued: Issued,
    /// Makes the salts that are shown for users who do not exist.
    decoy_key: [u8; 32],
}

/// For secrets, so not from the host's entropy, which a test may have made predictable.
pub(crate) fn random<const N: usize>() -> Result<[u8; N]> {
    let bytes = ring::rand::generate::<[u8; 64]>(&SystemRandom::new())
        .context(ErrorKind::Internal, "no random bytes")?
        .expose();
    Ok(std::array::from_fn(|index| bytes[index]))
}

fn sha256(bytes: &[u8]) -> [u8; 32] {
    let hash = digest(&SHA256, bytes);
    std::array::from_fn(|index| hash.as_ref()[index])
}

/// An API token, and what the config holds for it.
pub fn new_token() -> Result<(String, TokenHash)> {
    let token = format!("tg_{}", BASE64_URL_SAFE_NO_PAD.encode(random::<32>()?));
    let hash = TokenHash(sha256(token.as_bytes()));
    Ok((token, hash))
}

fn refusal(user: &str) -> Error {
    ErrorKind::LoginRefused.error(format!("password authentication failed for user \"{user}\""))
}

impl Gate {
    pub fn new() -> Result<Self> {
        Ok(Self {
            throttle: Throttle::default(),
            issuer: Issuer::default(),
            issued: Issued::default(),
            decoy_key: random()?,
        })
    }

    /// One that no password fits stands in for a user who has none, so that the answer does not tell who exists.
    pub fn verifier(&self, config: &Config, user: &str) -> PasswordHash {
        config.users.get(user).and_then(|own| own.password.clone()).unwrap_or_else(|| {
            let salt = sha256(&[&self.decoy_key, user.as_bytes()].concat())[..scram::SALT_BYTES].to_vec();
            PasswordHash { iterations: scram::ITERATIONS, salt, stored_key: self.decoy_key, server_key: self.decoy_key }
        })
    }
}

impl Router {
    pub fn has_logins(&self) -> bool {
        self.setup().config.has_logins()
    }

    pub async fn log_in(&self, credentials: Credentials, peer: IpAddr) -> Result<Principal> {
        let setup = self.setup();
        let on_its_word = |name: String| Ok(Principal { name, proof: Proof::None });
        match credentials {
            Credentials::Token(token) => match self.owner_of(&token, &setup.config).await {
                Err(_) if !setup.config.has_logins() => on_its_word(ANONYMOUS.to_owned()),
                // A token cannot be guessed, so a good one is never held up by the bad ones from its address.
                Err(error) if error.kind == ErrorKind::LoginRefused => self.judge(TOKEN_USER, peer, Err(error)),
                other => other,
            },
            Credentials::None if !setup.config.has_logins() => on_its_word(ANONYMOUS.to_owned()),
            Credentials::Password { user, .. } if !setup.config.has_logins() => on_its_word(user),
            Credentials::None => {
                Err(ErrorKind::InvalidAuthorization.error("a login is required: give a password or a token"))
            }
            Credentials::Password { user, password } => {
                self.gate.throttle.check(&user, peer, self.host().clock.now())?;
                let verifier = self.gate.verifier(&setup.config, &user);
                let check = tokio::task::spawn_blocking(move || scram::fits(&password, &verifier).then_some(verifier));
                self.judge_password(&user, peer, check.await.context(ErrorKind::Internal, "cannot check the password")?)
            }
        }
    }

    /// `proven` is the user's verifier, if the client has shown that it knows the password.
    pub(crate) fn judge_password(&self, user: &str, peer: IpAddr, proven: Option<PasswordHash>) -> Result<Principal> {
        let principal = proven.map(|hash| Principal { name: user.to_owned(), proof: Proof::Password(hash) });
        self.judge(user, peer, principal.ok_or_else(|| refusal(user)))
    }

    /// While a user is throttled, the answer does not tell a right password from a wrong one.
    fn judge(&self, user: &str, peer: IpAddr, outcome: Result<Principal>) -> Result<Principal> {
        self.gate.throttle.record(user, peer, self.host().clock.now(), outcome.is_ok())?;
        outcome.inspect_err(|_| tracing::warn!(user = ?user, %peer, "a login failed"))
    }

    async fn owner_of(&self, token: &str, config: &Config) -> Result<Principal> {
        let hash = TokenHash(sha256(token.as_bytes()));
        if let Some(principal) = self.holder_of(token, config).await? {
            return Ok(principal);
        }
        if let Some((name, _)) = config.users.iter().find(|(_, user)| user.tokens.contains(&hash)) {
            return Ok(Principal { name: name.clone(), proof: Proof::Token(hash) });
        }
        match &config.oidc {
            Some(oidc) if token.split('.').count() == 3 => {
                self.gate.issuer.verify(token, oidc, self.host().clock.now()).await
            }
            _ => Err(ErrorKind::LoginRefused.error("the token is unknown, or no longer valid")),
        }
    }
}
