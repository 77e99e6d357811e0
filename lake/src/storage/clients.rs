//! Building the client of one bucket.
//!
//! Credentials are the configured ones, else those that the catalog vends, else the environment's.

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsCredential, AwsCredentialProvider};
use object_store::azure::{AzureAccessKey, AzureCredential, MicrosoftAzureBuilder};
use object_store::client::{HttpClient, HttpConnector, ReqwestConnector};
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::path::Path;
use object_store::{ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig, StaticCredentialProvider};
use parking_lot::Mutex;
use tidegate_config::{AzureSettings, GcsSettings, S3Settings, StorageSettings};
use tidegate_model::{Context, ErrorKind, Result};
use url::Url;

use super::Lease;
use super::address::Bucket;
use super::blob_deleter::BlobDeleter;
use super::credentials::{self, Vended};

/// Credentials go to no other host that a table's metadata may name.
const AZURE_DOMAINS: [&str; 4] =
    [".core.windows.net", ".core.usgovcloudapi.net", ".core.chinacloudapi.cn", ".fabric.microsoft.com"];

/// One pool for all clients with vended credentials, of which each table has its own.
#[derive(Debug, Clone, Default)]
pub(super) struct SharedConnections(Arc<Mutex<Option<HttpClient>>>);

impl HttpConnector for SharedConnections {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        let mut shared = self.0.lock();
        match &*shared {
            Some(client) => Ok(client.clone()),
            None => Ok(shared.insert(ReqwestConnector::default().connect(&options())?).clone()),
        }
    }
}

pub(super) struct Vending<'a> {
    pub lease: &'a Arc<Lease>,
    pub location: &'a str,
    pub connections: SharedConnections,
}

impl Vending<'_> {
    fn provider<Read>(&self, read: Read) -> Arc<Vended<Read>> {
        Arc::new(Vended { lease: self.lease.clone(), location: self.location.to_owned(), read })
    }
}

fn options() -> ClientOptions {
    let options = ClientOptions::new().with_allow_http(true);
    options.with_connect_timeout(Duration::from_secs(5)).with_timeout(Duration::from_secs(120))
}

fn retries() -> RetryConfig {
    RetryConfig { max_retries: 5, retry_timeout: Duration::from_secs(15), ..RetryConfig::default() }
}

#[derive(Clone)]
pub(super) struct Client {
    pub store: Arc<dyn ObjectStore>,
    blob_deleter: Option<Arc<BlobDeleter>>,
}

/// A store's own can show its credentials.
impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.store)
    }
}

impl Client {
    pub fn plain(store: Arc<dyn ObjectStore>) -> Self {
        Self { store, blob_deleter: None }
    }

    pub fn build(
        bucket: &Bucket,
        settings: &StorageSettings,
        vending: Option<Vending<'_>>,
        connections: &SharedConnections,
    ) -> Result<Self> {
        let subject = "cannot set up the store's client";
        Ok(match bucket {
            Bucket::S3(name) => {
                Self::plain(Arc::new(s3(name, &settings.s3, vending)?.build().context(ErrorKind::Config, subject)?))
            }
            Bucket::Gcs(name) => {
                Self::plain(Arc::new(gcs(name, &settings.gcs, vending).build().context(ErrorKind::Config, subject)?))
            }
            Bucket::Azure { container, host } => {
                let (endpoint, account) = (azure_endpoint(host, &settings.azure)?, credentials::account(host));
                let builder = azure(host, &settings.azure, vending)?.with_endpoint(endpoint.clone());
                let store = builder.with_account(account).with_container_name(container).build();
                let store = store.context(ErrorKind::Config, subject)?;
                let deleter = BlobDeleter {
                    endpoint: Url::parse(&endpoint).context(ErrorKind::Config, subject)?,
                    account: account.to_owned(),
                    container: container.clone(),
                    credentials: store.credentials().clone(),
                    http: connections.connect(&options()).context(ErrorKind::Config, subject)?,
                };
                Self { store: Arc::new(store), blob_deleter: Some(Arc::new(deleter)) }
            }
        })
    }

    pub async fn delete(&self, path: &Path) -> object_store::Result<()> {
        match &self.blob_deleter {
            Some(deleter) => deleter.delete(path).await,
            None => self.store.delete(path).await,
        }
    }
}

/// What signs requests to other AWS services.
pub(crate) fn aws_credentials(settings: &S3Settings, region: &str) -> Result<AwsCredentialProvider> {
    // `object_store` offers its chain of providers only as a part of a client.
    let settings = S3Settings { region: Some(region.to_owned()), ..settings.clone() };
    let client = s3("unused", &settings, None)?.build().context(ErrorKind::Config, "cannot find AWS credentials")?;
    Ok(client.credentials().clone())
}

fn s3(bucket: &str, settings: &S3Settings, vending: Option<Vending<'_>>) -> Result<AmazonS3Builder> {
    let mut builder =
        AmazonS3Builder::from_env().with_bucket_name(bucket).with_client_options(options()).with_retry(retries());
    if let Some(region) = &settings.region {
        builder = builder.with_region(region);
    }
    let inherited = [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint];
    let endpoint = settings.endpoint.clone().or_else(|| inherited.iter().find_map(|key| builder.get_config_value(key)));
    // AWS's certificates do not cover a bucket with a dot in a host name.
    let path_style = settings.path_style.unwrap_or(endpoint.is_some() || bucket.contains('.'));
    builder = builder.with_virtual_hosted_style_request(!path_style);
    if let Some(endpoint) = endpoint {
        let mut url = Url::parse(&endpoint).context(ErrorKind::Config, format_args!("the S3 endpoint {endpoint}"))?;
        if !path_style {
            let host = format!("{bucket}.{}", url.host_str().unwrap_or_default());
            let subject = format_args!("the S3 endpoint {endpoint} needs path_style = true");
            url.set_host(Some(&host)).context(ErrorKind::Config, subject)?;
        }
        builder = builder.with_config(AmazonS3ConfigKey::S3Endpoint, url.as_str().trim_end_matches('/'));
    }
    if let (Some(key_id), Some(secret_key)) = (&settings.access_key_id, &settings.secret_access_key) {
        return Ok(builder.with_credentials(Arc::new(StaticCredentialProvider::new(AwsCredential {
            key_id: key_id.expose().to_owned(),
            secret_key: secret_key.expose().to_owned(),
            token: settings.session_token.as_ref().map(|token| token.expose().to_owned()),
        }))));
    }
    match vending {
        Some(vending) => {
            Ok(builder.with_credentials(vending.provider(credentials::s3)).with_http_connector(vending.connections))
        }
        None if environment_has_aws_credentials(&builder) => Ok(builder),
        None => Err(ErrorKind::PermissionDenied
            .error("there are no AWS credentials: none is configured, vended or in the environment")
            .with_hint("Set access_key_id and secret_access_key in the catalog's [storage.s3].")),
    }
}

/// The last resort of `object_store` is the instance's metadata service, even where AWS's own switch forbids that.
fn environment_has_aws_credentials(builder: &AmazonS3Builder) -> bool {
    use AmazonS3ConfigKey::*;
    let sources: [&[_]; 4] = [
        &[AccessKeyId],
        &[WebIdentityTokenFile, RoleArn],
        &[ContainerCredentialsRelativeUri],
        &[ContainerCredentialsFullUri, ContainerAuthorizationTokenFile],
    ];
    sources.iter().any(|keys| keys.iter().all(|key| builder.get_config_value(key).is_some()))
        || !std::env::var("AWS_EC2_METADATA_DISABLED").is_ok_and(|disabled| disabled.eq_ignore_ascii_case("true"))
}

fn gcs(bucket: &str, settings: &GcsSettings, vending: Option<Vending<'_>>) -> GoogleCloudStorageBuilder {
    let builder = match (&settings.service_account_file, vending) {
        (Some(file), _) => GoogleCloudStorageBuilder::new().with_service_account_path(file.to_string_lossy()),
        (None, Some(vending)) => GoogleCloudStorageBuilder::new()
            .with_credentials(vending.provider(credentials::gcs))
            .with_http_connector(vending.connections),
        (None, None) => GoogleCloudStorageBuilder::from_env(),
    };
    let builder = builder.with_bucket_name(bucket).with_client_options(options()).with_retry(retries());
    match &settings.endpoint {
        Some(endpoint) => builder.with_base_url(endpoint.trim_end_matches('/')),
        None => builder,
    }
}

fn azure_endpoint(host: &str, settings: &AzureSettings) -> Result<String> {
    match &settings.endpoint {
        Some(endpoint) => Ok(endpoint.clone()),
        None if AZURE_DOMAINS.iter().any(|domain| host.ends_with(domain)) => {
            Ok(format!("https://{}", host.replacen(".dfs.", ".blob.", 1)))
        }
        None => {
            let error = ErrorKind::Config.error(format!("{host} is not a host of Azure Storage"));
            Err(error.with_hint("Set endpoint in the catalog's [storage.azure]."))
        }
    }
}

fn azure(host: &str, settings: &AzureSettings, vending: Option<Vending<'_>>) -> Result<MicrosoftAzureBuilder> {
    let fixed = |credential: AzureCredential| {
        MicrosoftAzureBuilder::new().with_credentials(Arc::new(StaticCredentialProvider::new(credential)))
    };
    let builder = match (&settings.access_key, &settings.sas_token, vending) {
        (Some(key), ..) => {
            let key = AzureAccessKey::try_new(key.expose());
            fixed(AzureCredential::AccessKey(key.map_err(|_| ErrorKind::Config.error("access_key is not Base64"))?))
        }
        (_, Some(token), _) => fixed(credentials::sas(token.expose())),
        (.., Some(vending)) => {
            let host = host.to_owned();
            let provider = vending.provider(move |properties: &_| credentials::azure(properties, &host));
            MicrosoftAzureBuilder::new().with_credentials(provider).with_http_connector(vending.connections)
        }
        _ => MicrosoftAzureBuilder::from_env(),
    };
    Ok(builder.with_client_options(options()).with_retry(retries()))
}
