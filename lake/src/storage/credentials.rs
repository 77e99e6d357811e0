//! Credentials in the forms that `object_store` takes.

use std::collections::HashMap;
use std::fmt::{self, Debug};
use std::sync::Arc;

use async_trait::async_trait;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use object_store::azure::AzureCredential;
use object_store::gcp::GcpCredential;
use percent_encoding::percent_decode_str;
use tidegate_model::ErrorKind;

use super::Lease;

type Properties = HashMap<String, String>;

/// The signers panic on text that cannot be a header.
pub(super) fn word(properties: &Properties, key: &str) -> Option<String> {
    properties.get(key).filter(|text| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())).cloned()
}

pub(super) fn s3(properties: &Properties) -> Option<AwsCredential> {
    Some(AwsCredential {
        key_id: word(properties, "s3.access-key-id")?,
        secret_key: properties.get("s3.secret-access-key")?.clone(),
        token: word(properties, "s3.session-token"),
    })
}

pub(super) fn gcs(properties: &Properties) -> Option<GcpCredential> {
    word(properties, "gcs.oauth2.token").map(|bearer| GcpCredential { bearer })
}

/// Catalogs name the token after the account's host, or after the account alone.
pub(super) fn azure(properties: &Properties, host: &str) -> Option<AzureCredential> {
    let keys = [format!(".{host}"), format!(".{}", account(host)), String::new()];
    keys.iter().find_map(|suffix| properties.get(&format!("adls.sas-token{suffix}"))).map(|token| sas(token))
}

pub(super) fn account(host: &str) -> &str {
    host.split('.').next().unwrap_or(host)
}

pub(super) fn sas(token: &str) -> AzureCredential {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let pairs = token.trim().trim_start_matches('?').split('&').filter_map(|pair| pair.split_once('='));
    AzureCredential::SASToken(pairs.map(|(key, value)| (decode(key), decode(value))).collect())
}

/// The credential that a lease holds for one prefix at the time of each request.
pub(super) struct Vended<Read> {
    pub lease: Arc<Lease>,
    /// Any one location under the prefix.
    pub location: String,
    pub read: Read,
}

impl<Read> Debug for Vended<Read> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "vended for {}", self.location)
    }
}

#[async_trait]
impl<Credential, Read> CredentialProvider for Vended<Read>
where
    Read: Fn(&Properties) -> Option<Credential> + Send + Sync,
{
    type Credential = Credential;

    async fn get_credential(&self) -> object_store::Result<Arc<Credential>> {
        let withdrawn = || ErrorKind::PermissionDenied.error("the catalog no longer vends credentials for it");
        let grants = self.lease.current().await;
        let credential = grants.and_then(|grants| (self.read)(grants.covering(&self.location).1).ok_or_else(withdrawn));
        credential.map(Arc::new).map_err(|error| object_store::Error::Generic { store: "lease", source: error.into() })
    }
}
