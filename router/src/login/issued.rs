//! The tokens that are given for a password. Replicas know each other's through the state store.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, Utc};
use moka::sync::Cache;
use tidegate_config::{Config, PasswordHash, Principal, Proof, TokenHash};
use tidegate_model::{Context, ErrorKind, Result};
use tidegate_state::IssuedLogin;
use tokio::time::timeout;

use super::{Credentials, random, sha256};
use crate::Router;
use crate::replicas::Message;

pub const SESSION_LIFETIME: Duration = Duration::from_secs(12 * 3600);
const MAX_TOKENS: u64 = 100_000;
const TOKEN_BYTES: usize = 33;
/// A login waits no longer for the state store.
const PATIENCE: Duration = Duration::from_secs(2);

/// By the token's hash, with its end.
#[derive(Debug)]
pub(crate) struct Issued(Cache<[u8; 32], (Principal, DateTime<Utc>)>);

impl Default for Issued {
    fn default() -> Self {
        Self(Cache::builder().max_capacity(MAX_TOKENS).time_to_live(SESSION_LIFETIME).build())
    }
}

impl Issued {
    pub fn forget(&self, hash: &[u8; 32]) {
        self.0.invalidate(hash);
    }
}

fn digest(password: &PasswordHash) -> String {
    BASE64_STANDARD.encode(sha256(password.to_string().as_bytes()))
}

impl Router {
    /// Logs in, and gives a token for further calls. A client that came with a token keeps that one, so that it ends
    /// when it should.
    pub async fn issue_token(&self, credentials: Credentials, peer: IpAddr) -> Result<(Principal, String)> {
        let own = if let Credentials::Token(token) = &credentials { Some(token.clone()) } else { None };
        let principal = self.log_in(credentials, peer).await?;
        if let Some(token) = own {
            return Ok((principal, token));
        }
        let token = BASE64_STANDARD.encode(random::<TOKEN_BYTES>()?);
        let (hash, expires_at) = (TokenHash(sha256(token.as_bytes())), self.host().clock.now() + SESSION_LIFETIME);
        self.gate.issued.0.insert(hash.0, (principal.clone(), expires_at));
        if self.state.is_shared() {
            let password_digest = if let Proof::Password(own) = &principal.proof { Some(digest(own)) } else { None };
            let login = IssuedLogin { user: principal.name.clone(), password_digest, expires_at };
            if let Err(error) = briefly(self.state.save_login(&hash.to_string(), &login)).await {
                tracing::warn!("the other replicas will not know a login: {error}");
            }
        }
        Ok((principal, token))
    }

    /// Ends a token from [`Self::issue_token`].
    pub async fn revoke_token(self: &Arc<Self>, token: &str) -> Result<()> {
        let (hash, router) = (TokenHash(sha256(token.as_bytes())), self.clone());
        self.gate.issued.forget(&hash.0);
        if self.state.is_shared() {
            briefly(self.state.end_login(&hash.to_string())).await?;
            tokio::spawn(async move { router.deliver(Message::ForgetToken { hash: hash.0 }).await });
        }
        Ok(())
    }

    pub(crate) fn is_issued(&self, token: &str) -> bool {
        self.gate.issued.0.contains_key(&sha256(token.as_bytes()))
    }

    /// None unless it is such a token, and still valid.
    pub(super) async fn holder_of(&self, token: &str, config: &Config) -> Result<Option<Principal>> {
        let hash = TokenHash(sha256(token.as_bytes()));
        let mut known = self.gate.issued.0.get(&hash.0);
        if known.is_none()
            && self.state.is_shared()
            && BASE64_STANDARD.decode(token).is_ok_and(|bytes| bytes.len() == TOKEN_BYTES)
            && let Some(login) = briefly(self.state.login(&hash.to_string())).await?
        {
            let password = config.users.get(&login.user).and_then(|user| user.password.clone());
            let proof = password.filter(|own| Some(digest(own)) == login.password_digest);
            let principal = Principal { name: login.user, proof: proof.map_or(Proof::None, Proof::Password) };
            self.gate.issued.0.insert(hash.0, known.insert((principal, login.expires_at)).clone());
        }
        let now = self.host().clock.now();
        Ok(known.filter(|(principal, end)| now < *end && config.admits(principal)).map(|(principal, _)| principal))
    }
}

async fn briefly<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(PATIENCE, work).await.context(ErrorKind::Unavailable, "state store")?
}
