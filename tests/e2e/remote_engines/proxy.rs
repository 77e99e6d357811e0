//! A proxy in front of the rig's Trino or Spark, which sees every call and can answer in the engine's place.

use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::http::{HeaderMap, Method, Request, Uri};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::future::{BoxFuture, FutureExt};
use futures::{StreamExt, stream};
use tonic::codegen::Service;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};

use super::deployment::{Deployment, Remote};
use super::relay::Relay;

#[derive(Clone)]
pub struct Call {
    pub method: Method,
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    upstream: Upstream,
}

#[derive(Clone)]
enum Upstream {
    Trino(reqwest::Client),
    Spark(Channel),
}

type Handler = Arc<dyn Fn(Call) -> BoxFuture<'static, Response> + Send + Sync>;

#[derive(Clone)]
pub struct Proxy {
    /// In front of the proxy.
    pub relay: Relay,
    remote: Remote,
    seen: Arc<Mutex<Vec<Call>>>,
    handler: Arc<Mutex<Handler>>,
}

impl Proxy {
    /// It passes everything on, until it is told otherwise.
    pub fn start(remote: Remote) -> Self {
        let upstream = match remote {
            Remote::Trino => {
                Upstream::Trino(reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false).build().unwrap())
            }
            Remote::Spark => {
                Upstream::Spark(Channel::from_shared(remote.url().replace("sc:", "http:")).unwrap().connect_lazy())
            }
        };
        let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap().with_nodelay(Some(true));
        let handler: Handler = Arc::new(|call| call.forward().boxed());
        let relay = Relay::start(incoming.local_addr().unwrap().port(), None);
        let proxy = Self { relay, remote, seen: Arc::default(), handler: Arc::new(Mutex::new(handler)) };
        let this = proxy.clone();
        let routes = axum::Router::new().fallback(move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            let call = Call { method, path: uri.path().into(), headers, body, upstream };
            this.seen.lock().unwrap().push(call.clone());
            let handler = this.handler.lock().unwrap().clone();
            handler(call)
        });
        tokio::spawn(
            Server::builder().accept_http1(true).add_routes(Routes::from(routes)).serve_with_incoming(incoming),
        );
        proxy
    }

    /// A server whose engine is behind a new proxy, with the table `t`.
    pub async fn deploy(remote: Remote) -> (Self, Deployment) {
        let proxy = Self::start(remote);
        let deployment = Deployment::start(&remote.toml(&proxy.url(), "")).await.with_table().await;
        (proxy, deployment)
    }

    pub fn url(&self) -> String {
        format!("{}://127.0.0.1:{}", if self.remote == Remote::Trino { "http" } else { "sc" }, self.relay.port)
    }

    /// Also forgets the calls so far.
    pub fn handle<Answer>(&self, handler: impl Fn(Call) -> Answer + Send + Sync + 'static)
    where
        Answer: Future<Output = Response> + Send + 'static,
    {
        *self.handler.lock().unwrap() = Arc::new(move |call| handler(call).boxed());
        self.seen.lock().unwrap().clear();
    }

    pub fn calls(&self, wanted: impl Fn(&Call) -> bool) -> Vec<Call> {
        self.seen.lock().unwrap().iter().filter(|call| wanted(call)).cloned().collect()
    }

    pub fn count(&self, wanted: impl Fn(&Call) -> bool) -> usize {
        self.calls(wanted).len()
    }
}

impl Call {
    /// Whether it is this method of Spark Connect.
    pub fn is(&self, method: &str) -> bool {
        self.path.rsplit('/').next() == Some(method)
    }

    pub fn holds(&self, text: &str) -> bool {
        String::from_utf8_lossy(&self.body).contains(text)
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// With another body, and maybe for another method of Spark Connect.
    pub fn with(self, method: Option<&str>, body: Vec<u8>) -> Self {
        let path = method.map_or(self.path, |method| format!("/spark.connect.SparkConnectService/{method}"));
        Self { path, body: body.into(), ..self }
    }

    /// Trino is not told of the proxy, so each `nextUri` names Trino itself.
    pub async fn forward(self) -> Response {
        let Self { method, path, mut headers, body, upstream } = self;
        for name in ["host", "authorization", "content-length"] {
            headers.remove(name);
        }
        match upstream {
            Upstream::Trino(client) => {
                let request = client.request(method, format!("{}{path}", Remote::Trino.url()));
                let answer = request.headers(headers).body(body).send().await.unwrap();
                let (status, mut headers) = (answer.status(), answer.headers().clone());
                headers.remove("transfer-encoding");
                (status, headers, answer.bytes().await.unwrap()).into_response()
            }
            Upstream::Spark(mut channel) => {
                let mut request = Request::post(path).body(tonic::body::Body::new(Body::from(body))).unwrap();
                *request.headers_mut() = headers;
                std::future::poll_fn(|context| channel.poll_ready(context)).await.unwrap();
                channel.call(request).await.unwrap().map(Body::new)
            }
        }
    }

    /// The engine gets the call, and the answer breaks off after so many bytes, or else at its end.
    pub async fn forward_and_cut(self, after: usize) -> Response {
        let (head, body) = self.forward().await.into_parts();
        let start = stream::unfold((body.into_data_stream(), after), |(mut chunks, left)| async move {
            let chunk = if left > 0 { chunks.next().await?.ok()? } else { return None };
            let kept = chunk.len().min(left);
            Some((Ok(chunk.slice(..kept)), (chunks, left - kept)))
        });
        let cut = async {
            // Lets what came before leave first.
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
            Err(std::io::Error::other("cut"))
        };
        Response::from_parts(head, Body::from_stream(start.chain(stream::once(cut))))
    }

    /// The engine answers in full, and none of it arrives.
    pub async fn forward_and_lose(self) -> Response {
        axum::body::to_bytes(self.forward().await.into_body(), usize::MAX).await.unwrap();
        broken()
    }
}

pub fn broken() -> Response {
    Body::from_stream(stream::iter([Err::<Bytes, _>(std::io::Error::other("cut"))])).into_response()
}
