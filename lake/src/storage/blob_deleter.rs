//! Deleting one blob from Azure.
//!
//! `object_store` sends every delete as a batch to the container, which a token for one folder does not cover.

use http::{Method, StatusCode};
use object_store::azure::{AzureAuthorizer, AzureCredentialProvider};
use object_store::client::{HttpClient, HttpRequestBody};
use object_store::path::Path;
use url::Url;

pub(super) struct BlobDeleter {
    pub endpoint: Url,
    pub account: String,
    pub container: String,
    pub credentials: AzureCredentialProvider,
    pub http: HttpClient,
}

impl BlobDeleter {
    pub async fn delete(&self, path: &Path) -> object_store::Result<()> {
        let failure = |source| object_store::Error::Generic { store: "Azure", source };
        let mut url = self.endpoint.clone();
        let segments = url.path_segments_mut().map_err(|()| failure("its endpoint cannot have a path".into()));
        segments?.pop_if_empty().push(&self.container).extend(path.parts());
        let request = http::Request::builder().method(Method::DELETE).uri(url.as_str()).body(HttpRequestBody::empty());
        let mut request = request.map_err(|error| failure(error.into()))?;
        AzureAuthorizer::new(&*self.credentials.get_credential().await?, &self.account).authorize(&mut request);
        let answer = self.http.execute(request).await.map_err(|error| failure(error.into()))?;
        let (status, path) = (answer.status(), path.to_string());
        if status.is_success() {
            return Ok(());
        }
        let body = answer.into_body().bytes().await.unwrap_or_default();
        let source = format!("{status} {}", String::from_utf8_lossy(&body)).into();
        Err(match status {
            StatusCode::NOT_FOUND => object_store::Error::NotFound { path, source },
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => object_store::Error::PermissionDenied { path, source },
            _ => failure(source),
        })
    }
}
