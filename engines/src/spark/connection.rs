//! The gRPC channel to Spark Connect, which all sessions share.

use std::marker::PhantomData;
use std::time::Duration;

use bytes::{BufMut, Bytes};
use prost::Message;
use tidegate_config::EngineSettings;
use tidegate_model::{Context, ErrorKind, Result};
use tokio::sync::OnceCell;
use tokio::time::timeout;
use tonic::client::Grpc;
use tonic::codec::{BufferSettings, Codec, EncodeBuf, Encoder};
use tonic::codegen::http::uri::PathAndQuery;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tonic::{Request, Status, Streaming};
use tonic_prost::ProstDecoder;

use super::errors::Fault;
use super::protocol::SessionHandle;
use crate::remote::{Access, Failure, Patience, Purpose};

/// Spark's own limit is 128 MiB, which a single large row can exceed.
const LARGEST_MESSAGE: usize = 512 << 20;
/// What may be on its way to one reader. It must stay under the 10 MiB that Spark keeps for a reattach.
const STREAM_WINDOW: u32 = 2 << 20;
/// The largest that HTTP/2 allows, so that slow readers cannot use it up and stall the others.
const CONNECTION_WINDOW: u32 = (1 << 31) - 1;
/// Errors come in the trailers.
const LARGEST_HEADERS: u32 = 1 << 20;
/// Pings of HTTP/2 are no choice: gRPC servers hang up on a client that sends more than one in five minutes.
const TCP_KEEPALIVE: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(super) struct Connection {
    pub access: Access,
    channel: OnceCell<Channel>,
}

impl Connection {
    pub fn new(settings: &EngineSettings) -> Result<Self> {
        Ok(Self { access: Access::new("Spark", settings)?, channel: OnceCell::new() })
    }

    /// For calls that may be repeated, as they are for up to `limit` if the connection breaks.
    pub async fn call<Reply: Message + Default + 'static>(
        &self,
        method: &str,
        body: Bytes,
        limit: Duration,
    ) -> Result<Reply, Fault> {
        let mut patience = Patience::default();
        loop {
            let (mut grpc, request, path) = self.ready(method, body.clone()).await?;
            let reply = timeout(self.access.response_timeout, grpc.unary(request, path, Encoded(PhantomData))).await;
            let reply = reply.map_err(|_| Fault::Failed(Failure::Unsettled(self.access.silent())))?;
            match reply.map_err(|status| Fault::of(&status, &self.access, Purpose::PROBE)) {
                Err(Fault::Broken(_)) if patience.wait(limit, None).await => {}
                reply => return reply.map(tonic::Response::into_inner),
            }
        }
    }

    pub async fn stream<Reply: Message + Default + 'static>(
        &self,
        method: &str,
        body: Bytes,
        purpose: Purpose,
    ) -> Result<Streaming<Reply>, Fault> {
        let (mut grpc, request, path) = self.ready(method, body).await?;
        let replies = grpc.server_streaming(request, path, Encoded(PhantomData)).await;
        Ok(replies.map_err(|status| Fault::of(&status, &self.access, purpose))?.into_inner())
    }

    async fn ready(&self, method: &str, body: Bytes) -> Result<(Grpc<Channel>, Request<Bytes>, PathAndQuery), Fault> {
        let channel = self.channel.get_or_try_init(async || open(&self.access)).await.map_err(Fault::Unconnected)?;
        let mut grpc = Grpc::new(channel.clone()).max_decoding_message_size(LARGEST_MESSAGE);
        grpc.ready().await.map_err(|error| Fault::Unconnected(self.access.unreachable(&error)))?;
        let path = PathAndQuery::try_from(format!("/spark.connect.SparkConnectService/{method}"));
        let path = path.context(ErrorKind::Internal, method).map_err(Fault::Unconnected)?;
        Ok((grpc, self.authorized(body).map_err(Fault::Unconnected)?, path))
    }

    fn authorized(&self, body: Bytes) -> Result<Request<Bytes>> {
        let mut request = Request::new(body);
        if let Some(authorization) = &self.access.authorization {
            let mut value = authorization.expose().parse::<AsciiMetadataValue>().context(ErrorKind::Config, "token")?;
            value.set_sensitive(true);
            request.metadata_mut().insert("authorization", value);
        }
        Ok(request)
    }
}

fn open(access: &Access) -> Result<Channel> {
    let mut endpoint = Endpoint::from_shared(access.address.to_string())
        .context(ErrorKind::Config, "url")?
        .connect_timeout(access.connect_timeout)
        .tcp_keepalive(Some(TCP_KEEPALIVE))
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .http2_max_header_list_size(LARGEST_HEADERS);
    if access.address.scheme() == "https" {
        let tls = ClientTlsConfig::new().timeout(access.connect_timeout);
        let tls = match &access.trusted {
            Some(pem) => tls.ca_certificate(Certificate::from_pem(pem)),
            None => tls.with_native_roots(),
        };
        endpoint = endpoint.tls_config(tls).map_err(|error| access.unreachable(&error))?;
    }
    Ok(endpoint.connect_lazy())
}

pub(super) fn encode(session: &SessionHandle, request: &impl Message) -> Bytes {
    [session.encode_to_vec(), request.encode_to_vec()].concat().into()
}

/// Sends requests that are already encoded.
struct Encoded<Reply>(PhantomData<fn() -> Reply>);

impl<Reply: Message + Default + 'static> Codec for Encoded<Reply> {
    type Encode = Bytes;
    type Decode = Reply;
    type Encoder = Self;
    type Decoder = ProstDecoder<Reply>;

    fn encoder(&mut self) -> Self {
        Self(PhantomData)
    }

    fn decoder(&mut self) -> Self::Decoder {
        ProstDecoder::new(BufferSettings::default())
    }
}

impl<Reply> Encoder for Encoded<Reply> {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, request: Bytes, to: &mut EncodeBuf<'_>) -> Result<(), Status> {
        to.put(request);
        Ok(())
    }
}
