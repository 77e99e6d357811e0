//! Bearer tokens, OAuth2 and SigV4.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::response::IntoResponse;
use serde_json::json;
use tidegate_model::ErrorKind;

use super::proxy::{Proxy, Request, refusal};
use super::{Origin, SkippingClock, failed_check, far_table};
use crate::harness::Site;

#[tokio::test]
async fn an_oauth2_token_is_renewed_before_it_expires_and_after_a_401() {
    let origin = Origin::start().await;
    // Only the token with this number is valid.
    let latest = Arc::new(AtomicUsize::new(0));
    let (valid, refused) = (latest.clone(), Arc::new(AtomicUsize::new(0)));
    let refusals = refused.clone();
    let proxy = Proxy::start(&origin.url, move |request| {
        let (valid, refused) = (valid.clone(), refused.clone());
        async move {
            if request.uri == "/v1/oauth/tokens" {
                if request.body != "grant_type=client_credentials&client_id=me&client_secret=hunter2&scope=all" {
                    return refusal(401, "wrong secret hunter3");
                }
                let token = format!("token{}", valid.fetch_add(1, SeqCst) + 1);
                return axum::Json(json!({ "access_token": token, "expires_in": 3600 })).into_response();
            }
            if request.header("authorization") != format!("Bearer token{}", valid.load(SeqCst)) {
                refused.fetch_add(1, SeqCst);
                return refusal(401, "expired");
            }
            request.forward().await
        }
    })
    .await;
    let login =
        |secret| proxy.toml(&format!("oauth2 = {{ client_id = 'me', client_secret = '{secret}', scope = 'all' }}"));
    let (site, clock) = (Site::new(&login("hunter2")), Arc::new(SkippingClock::default()));
    let lake = clock.lake(&site);
    let logins_and_refusals = async || {
        lake.fresh_table(&far_table()).await.unwrap();
        (proxy.count(|request| request.uri == "/v1/oauth/tokens"), refusals.load(SeqCst))
    };
    assert_eq!(logins_and_refusals().await, (1, 0));
    clock.skip(30);
    assert_eq!(logins_and_refusals().await, (1, 0));
    clock.skip(29);
    assert_eq!(logins_and_refusals().await, (2, 0));
    latest.fetch_add(1, SeqCst);
    assert_eq!(logins_and_refusals().await, (3, 1));

    latest.fetch_add(1, SeqCst);
    assert_eq!(lake.commit(&far_table(), vec![], vec![]).await.unwrap_err().kind, ErrorKind::Conflict);
    assert_eq!(proxy.count(Request::is_commit), 1);
    assert_eq!(logins_and_refusals().await, (4, 2));

    site.reconfigure(&login("hunter3"));
    let detail = failed_check(&site, "catalog far").await;
    assert!(detail.contains("cannot log in") && detail.contains("wrong secret ***"), "{detail}");
}

#[tokio::test]
async fn check_names_what_a_token_may_not_do_without_showing_it() {
    let origin = Origin::start().await;
    let proxy = Proxy::start(&origin.url, async |request| match request.header("authorization") == "Bearer hunter2" {
        false => refusal(401, "who?"),
        true if request.is_load() => refusal(403, "hunter2 lacks TABLE_READ_DATA"),
        true => request.forward().await,
    })
    .await;
    let site = Site::new(&proxy.toml("token = 'hunter2'"));
    let detail = failed_check(&site, "catalog far").await;
    assert!(detail.contains("far.s.t") && detail.contains("*** lacks TABLE_READ_DATA"), "{detail}");
    assert!(!format!("{:?}", site.lake()).contains("hunter2"));
}

#[tokio::test]
async fn sigv4_signs_for_the_service_and_region() {
    let proxy = Proxy::start("", async |_| "{}".into_response()).await;
    let keys = "sigv4 = { region = 'eu-west-1', service = 'glue' }\n\
        storage.s3 = { access_key_id = 'AK', secret_access_key = 'SK', session_token = 'ST' }";
    Site::new(&proxy.toml(keys)).lake().list_tables("far").await.unwrap();
    let is_signed = |request: &Request| {
        let header = request.header("authorization");
        header.starts_with("AWS4-HMAC-SHA256 Credential=AK/")
            && header.contains("/eu-west-1/glue/aws4_request")
            && request.header("x-amz-security-token") == "ST"
    };
    assert_eq!((proxy.count(is_signed), proxy.count(|_| true)), (2, 2));
}
