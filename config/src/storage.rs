//! `[catalogs.NAME.storage]`: how to reach the object stores that hold a catalog's files.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::location::{absolute_path, check_service_url};
use crate::{Invalid, Secret};

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StorageSettings {
    pub s3: S3Settings,
    pub gcs: GcsSettings,
    pub azure: AzureSettings,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct S3Settings {
    /// The URL of a store other than AWS's, without the bucket.
    pub endpoint: Option<String>,
    /// By default the catalog's, else `AWS_REGION`, else `us-east-1`.
    pub region: Option<String>,
    /// A static credential's name.
    pub access_key_id: Option<Secret>,
    /// That credential's secret.
    pub secret_access_key: Option<Secret>,
    /// That credential's token, if it is a temporary one.
    pub session_token: Option<Secret>,
    /// Whether the bucket goes in the path; by default, if there is an endpoint or the bucket's name has a dot.
    pub path_style: Option<bool>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GcsSettings {
    /// The URL of a store other than Google's.
    pub endpoint: Option<String>,
    /// The path of a service account's JSON key.
    pub service_account_file: Option<PathBuf>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AzureSettings {
    /// The URL of the account's blob service, if not the one that locations name.
    pub endpoint: Option<String>,
    /// The account's key.
    pub access_key: Option<Secret>,
    /// In place of the key, a shared access signature.
    pub sas_token: Option<Secret>,
}

impl StorageSettings {
    pub fn has_credentials(&self) -> bool {
        self.s3.has_credentials() || self.gcs.has_credentials() || self.azure.has_credentials()
    }

    pub(crate) fn complete(&mut self, catalog: &str, folder: &Path) -> Result<(), Invalid> {
        let invalid = |store, key, problem| Invalid::at(&["catalogs", catalog, "storage", store, key], problem);
        let Self { s3, gcs, azure } = self;
        for (store, endpoint) in [("s3", &s3.endpoint), ("gcs", &gcs.endpoint), ("azure", &azure.endpoint)] {
            let checked = endpoint.as_deref().map_or(Ok(()), check_service_url);
            checked.map_err(|problem| invalid(store, "endpoint", problem))?;
        }
        let words = [
            ("region", s3.region.as_deref()),
            ("access_key_id", s3.access_key_id.as_ref().map(Secret::expose)),
            ("session_token", s3.session_token.as_ref().map(Secret::expose)),
        ];
        for (key, word) in words {
            word.map_or(Ok(()), check_word).map_err(|problem| invalid("s3", key, problem))?;
        }
        match (&s3.access_key_id, &s3.secret_access_key, &s3.session_token) {
            (Some(_), None, _) => return Err(invalid("s3", "access_key_id", "needs a secret_access_key")),
            (None, Some(_), _) => return Err(invalid("s3", "secret_access_key", "needs an access_key_id")),
            (None, None, Some(_)) => return Err(invalid("s3", "session_token", "needs an access_key_id")),
            _ => {}
        }
        if azure.access_key.is_some() && azure.sas_token.is_some() {
            return Err(invalid("azure", "sas_token", "give either access_key or sas_token"));
        }
        gcs.service_account_file = gcs.service_account_file.take().map(|file| absolute_path(&file, folder));
        Ok(())
    }
}

impl S3Settings {
    pub fn has_credentials(&self) -> bool {
        self.access_key_id.is_some()
    }
}

impl GcsSettings {
    pub fn has_credentials(&self) -> bool {
        self.service_account_file.is_some()
    }
}

impl AzureSettings {
    pub fn has_credentials(&self) -> bool {
        self.access_key.is_some() || self.sas_token.is_some()
    }
}

/// For text that goes into an HTTP header.
pub(crate) fn check_word(text: &str) -> Result<(), &'static str> {
    let is_word = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic());
    if is_word { Ok(()) } else { Err("must be ASCII text without spaces or line breaks, and not empty") }
}
