//! A TCP relay to a port on loopback. It can end TLS, count what passes, cut its connections, and go dead as a lost host does.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::Notify;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_util::io::InspectReader;
use tokio_util::sync::CancellationToken;

#[derive(Clone)]
pub struct Relay {
    pub port: u16,
    /// After this, connections stay open and carry nothing.
    pub death: CancellationToken,
    answered_bytes: Arc<AtomicUsize>,
    cuts: Arc<Notify>,
}

impl Relay {
    pub fn start(upstream: u16, tls: Option<TlsAcceptor>) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let listener = socket.listen(128).unwrap();
        let port = listener.local_addr().unwrap().port();
        let relay =
            Self { port, death: CancellationToken::new(), answered_bytes: Arc::default(), cuts: Arc::default() };
        let this = relay.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let (this, tls) = (this.clone(), tls.clone());
                client.set_nodelay(true).ok();
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => this.carry(tls.accept(client).await?, upstream).await,
                        None => this.carry(client, upstream).await,
                    }
                });
            }
        });
        relay
    }

    pub fn answered_bytes(&self) -> usize {
        self.answered_bytes.load(Ordering::SeqCst)
    }

    pub fn cut_connections(&self) {
        self.cuts.notify_waiters();
    }

    async fn carry(&self, mut client: impl AsyncRead + AsyncWrite + Unpin, upstream: u16) -> std::io::Result<()> {
        let server = TcpStream::connect(("127.0.0.1", upstream)).await?;
        server.set_nodelay(true)?;
        let (answers, requests) = server.into_split();
        let count = |bytes: &[u8]| _ = self.answered_bytes.fetch_add(bytes.len(), Ordering::SeqCst);
        let mut server = tokio::io::join(InspectReader::new(answers, count), requests);
        tokio::select! {
            copied = tokio::io::copy_bidirectional(&mut client, &mut server) => copied.map(drop),
            () = self.cuts.notified() => Ok(()),
            () = self.death.cancelled() => std::future::pending().await,
        }
    }
}

/// A new authority's certificate in PEM, and a server for 127.0.0.1 that it has certified.
#[allow(deprecated, reason = "rustls deprecates ring, the one provider that the workspace builds")]
pub fn certified_server(protocol: &str) -> (String, TlsAcceptor) {
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "test authority");
    let authority = rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap()).unwrap();
    let key = rcgen::KeyPair::generate().unwrap();
    let server = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    let mut config =
        ServerConfig::builder().with_no_client_auth().with_single_cert(vec![server.der().clone()], key).unwrap();
    config.alpn_protocols = vec![protocol.into()];
    (authority.pem(), Arc::new(config).into())
}
