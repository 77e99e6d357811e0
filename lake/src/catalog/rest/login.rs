//! Proving to a catalog who is asking.

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use http::HeaderValue;
use http::header::AUTHORIZATION;
use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use serde_json::Value as Json;
use tidegate_config::{CatalogSettings, OAuth2Settings, S3Settings, Secret, SigV4Settings};
use tidegate_model::{Clock, Context, ErrorKind, Result};
use tokio::sync::{Mutex, OnceCell};

use super::answer::{Answer, root_cause};
use crate::storage::aws_credentials;

const RENEWAL_MARGIN: TimeDelta = TimeDelta::minutes(1);

#[derive(Debug)]
pub(super) enum Login {
    Anonymous,
    Token(Secret),
    OAuth2(OAuth2),
    SigV4 { settings: SigV4Settings, keys: S3Settings, provider: OnceCell<AwsCredentialProvider> },
}

#[derive(Debug)]
pub(super) struct OAuth2 {
    settings: OAuth2Settings,
    token_uri: String,
    clock: Arc<dyn Clock>,
    /// Locked during a renewal, so that many requests cause only one.
    token: Mutex<Option<AccessToken>>,
}

#[derive(Debug)]
struct AccessToken {
    text: Secret,
    renew_at: Option<DateTime<Utc>>,
}

impl Login {
    pub fn new(catalog: &CatalogSettings, uri: &str, clock: Arc<dyn Clock>) -> Self {
        match (catalog.token.clone(), catalog.oauth2.clone(), catalog.sigv4.clone()) {
            (Some(token), ..) => Self::Token(token),
            (_, Some(settings), _) => {
                let token_uri = settings.token_uri.clone().unwrap_or_else(|| format!("{uri}/v1/oauth/tokens"));
                Self::OAuth2(OAuth2 { settings, token_uri, clock, token: Mutex::default() })
            }
            (.., Some(settings)) => {
                Self::SigV4 { settings, keys: catalog.storage.s3.clone(), provider: OnceCell::new() }
            }
            _ => Self::Anonymous,
        }
    }

    /// Returns the token that the request now carries.
    pub async fn authorize(
        &self,
        request: &mut http::Request<Vec<u8>>,
        http: &reqwest::Client,
    ) -> Result<Option<Secret>> {
        let token = match self {
            Self::Anonymous => return Ok(None),
            Self::Token(token) => token.clone(),
            Self::OAuth2(oauth2) => oauth2.token(http).await?,
            Self::SigV4 { settings, keys, provider } => {
                let provider = provider.get_or_try_init(async || aws_credentials(keys, &settings.region)).await?;
                let credential = provider.get_credential().await;
                let credential = credential.context(ErrorKind::PermissionDenied, "cannot get AWS credentials")?;
                let mut signed = request.clone().map(Into::into);
                AwsAuthorizer::new(&credential, &settings.service, &settings.region).authorize(&mut signed, None);
                *request.headers_mut() = signed.into_parts().0.headers;
                return Ok(credential.token.clone().map(Secret::new));
            }
        };
        let mut header = HeaderValue::try_from(format!("Bearer {}", token.expose()))
            .context(ErrorKind::PermissionDenied, "the token cannot be sent")?;
        header.set_sensitive(true);
        request.headers_mut().insert(AUTHORIZATION, header);
        Ok(Some(token))
    }

    /// Forgets a token that the catalog refused. True if the next request will carry another.
    pub async fn forget(&self, refused: Option<&Secret>) -> bool {
        let Self::OAuth2(oauth2) = self else { return false };
        oauth2.token.lock().await.take_if(|token| Some(&token.text) == refused);
        true
    }

    pub fn advice(&self) -> &'static str {
        match self {
            Self::Anonymous => "Give the catalog a token, oauth2 or sigv4 in the config.",
            Self::Token(_) => "Check the catalog's token, which may have expired.",
            Self::OAuth2(_) => "Check the scope and token_uri in the catalog's oauth2.",
            Self::SigV4 { .. } => "Check the AWS credentials, and the region and service in the catalog's sigv4.",
        }
    }
}

impl OAuth2 {
    async fn token(&self, http: &reqwest::Client) -> Result<Secret> {
        let mut token = self.token.lock().await;
        let now = self.clock.now();
        if let Some(token) = token.as_ref().filter(|token| token.renew_at.is_none_or(|time| now < time)) {
            return Ok(token.text.clone());
        }
        let fetched = self.fetch(http, now).await;
        let fetched = fetched.map_err(|error| error.about(format_args!("cannot log in at {}", self.token_uri)))?;
        Ok(token.insert(fetched).text.clone())
    }

    async fn fetch(&self, http: &reqwest::Client, now: DateTime<Utc>) -> Result<AccessToken> {
        let OAuth2Settings { client_id, client_secret, scope, .. } = &self.settings;
        let form = [
            ("grant_type", "client_credentials"),
            ("client_id", client_id),
            ("client_secret", client_secret.expose()),
            ("scope", scope.as_deref().unwrap_or("catalog")),
        ];
        let answer = Answer::receive(http.post(&self.token_uri).form(&form).send(), Some(client_secret.clone())).await;
        let answer = answer.map_err(|error| ErrorKind::Unavailable.error(root_cause(&error)))?;
        if !answer.status.is_success() {
            let is_refusal = matches!(answer.status.as_u16(), 400 | 401 | 403);
            return Err(
                if is_refusal { ErrorKind::PermissionDenied } else { ErrorKind::Unavailable }.error(answer.complaint())
            );
        }
        let json: Json = answer.json()?;
        let text =
            json["access_token"].as_str().ok_or_else(|| ErrorKind::Unavailable.error("the answer has no token"))?;
        let seconds = json["expires_in"].as_i64().or_else(|| json["expires_in"].as_str()?.parse().ok());
        let lifetime = seconds.and_then(TimeDelta::try_seconds);
        let renew_at =
            lifetime.and_then(|lifetime| now.checked_add_signed(lifetime - RENEWAL_MARGIN.min(lifetime / 2)));
        Ok(AccessToken { text: Secret::new(text), renew_at })
    }
}
