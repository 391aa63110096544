//! Accepts connections, within limits that `axum::serve` does not have.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::routes::Routes;
use super::strangers::{Stranger, Strangers};

const MAX_CONNECTIONS: u32 = 10_000;
/// How many connections may be open without having authenticated. It is lowered if the process may
/// open only a few files.
const MAX_STRANGERS: u64 = 2000;
/// How many connections may wait to be accepted. When a burst overflows the usual 128, the system
/// drops the rest, and their callers try again only after a second.
const BACKLOG: u32 = 4096;
/// The most that a request's headers may have. It leaves room for the largest JWTs.
const BUFFER_BYTES: usize = 64 << 10;
/// How long to wait after accepting fails, which usually means that the process is out of files.
const PAUSE: Duration = Duration::from_millis(100);

pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    // This lets a restarted gateway have its port at once. On Windows it would let others take it.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Serves until `stop`, and then until each connection has finished its response.
pub async fn run(
    listener: TcpListener,
    routes: Routes,
    read_time: Duration,
    stop: CancellationToken,
) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS as usize));
    // Each session takes six files or so, and the usual soft limit is 1,024.
    let files = rlimit::increase_nofile_limit(1 << 16).unwrap_or_else(|cause| {
        tracing::warn!(%cause, "cannot raise the limit on open files");
        1024
    });
    let (strangers, mut count) = (Strangers::new(MAX_STRANGERS.min(files / 4) as usize), 0);
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        match (accepted, places.clone().try_acquire_owned()) {
            (Ok((stream, _)), Ok(place)) => {
                count += 1;
                let stranger = Arc::new(strangers.add(count));
                let evicted = stranger.evicted.clone();
                let served = serve(stream, stranger, routes.clone(), read_time, stop.child_token());
                tokio::spawn(async move {
                    // An error here means that the caller hung up, stalled or did not speak HTTP.
                    let _ = evicted.run_until_cancelled(served).await;
                    drop(place);
                });
                // Lets an evicted connection close before the next is accepted.
                tokio::task::yield_now().await;
            }
            (Ok(_), Err(_)) => tracing::debug!("dropped a connection, since there are too many"),
            (Err(cause), _) => {
                tracing::error!(%cause, "cannot accept a connection");
                tokio::time::sleep(PAUSE).await;
            }
        }
    }
    drop(listener);
    let _ = places.acquire_many(MAX_CONNECTIONS).await;
}

async fn serve(
    stream: TcpStream,
    stranger: Arc<Stranger>,
    routes: Routes,
    read_time: Duration,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    // Disconnects a host that stops reading. It would otherwise hold up its server's other messages
    // forever.
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(read_time));
    let local = stream.local_addr()?.ip();
    let service = service_fn(|mut request: hyper::Request<_>| {
        request.extensions_mut().insert(stranger.clone());
        let answer = routes.clone().answer(request.map(Body::new), local);
        async { Ok::<_, Infallible>(answer.await) }
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(read_time).max_buf_size(BUFFER_BYTES);
    let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service));
    if stop.run_until_cancelled(&mut connection).await.is_none() {
        connection.as_mut().graceful_shutdown();
        connection.await?;
    }
    Ok(())
}
