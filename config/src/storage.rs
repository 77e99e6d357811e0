//! `[catalogs.NAME.storage]`: how to reach the object stores that hold a catalog's files.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::location::{absolute_path, check_service_url};
use crate::{Invalid, Secret};

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StorageSettings {
    pub s3: S3Settings,
    pub gcs: GcsSettings,
    pub azure: AzureSettings,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct S3Settings {
    pub endpoint: Option<String>,
    pub region: Option<String>,
    pub access_key_id: Option<Secret>,
    pub secret_access_key: Option<Secret>,
    pub session_token: Option<Secret>,
    /// Whether the bucket is named in a request's path rather than in its host.
    pub path_style: Option<bool>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GcsSettings {
    pub endpoint: Option<String>,
    pub service_account_file: Option<PathBuf>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AzureSettings {
    pub endpoint: Option<String>,
    pub access_key: Option<Secret>,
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
