//! Accepting connections, and bounding what each may cost.
//!
//! A connection carries one request, so none is held open by a client that has shown no token.

use std::future::poll_fn;
use std::io::Write;
use std::sync::Weak;
use std::task::Poll;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::failure::Failure;

/// One more is answered 503 at once.
const MOST_CONNECTIONS: usize = 256;

const LARGEST_HEAD: usize = 32 << 10;
const HEAD_PATIENCE: Duration = Duration::from_secs(5);

/// Closing with input unread resets the connection, and the client would lose its answer with it.
const LINGER: Duration = Duration::from_secs(2);

/// It does not own the listener, so that the owner can free the port at once. Aborting it ends every connection.
pub async fn accept(listener: Weak<TcpListener>, router: Router) {
    let mut open = JoinSet::new();
    loop {
        let accepted = poll_fn(|cx| listener.upgrade().map_or(Poll::Pending, |it| it.poll_accept(cx))).await;
        while open.try_join_next().is_some() {}
        match accepted {
            Ok((stream, _)) if open.len() < MOST_CONNECTIONS => {
                drop(open.spawn(serve(stream, router.clone())))
            }
            Ok((stream, _)) => turn_away(stream),
            // Out of descriptors, most likely; some will be closed.
            Err(_) => sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn serve(mut stream: TcpStream, router: Router) {
    let _ = stream.set_nodelay(true);
    let served = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_PATIENCE)
        .max_buf_size(LARGEST_HEAD)
        .keep_alive(false)
        .serve_connection(TokioIo::new(&mut stream), TowerToHyperService::new(router))
        .await;
    if !served.is_err_and(|error| error.is_timeout()) {
        let _ = stream.shutdown().await;
        let _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
    }
}

/// It never waits: a new socket has room for these few bytes.
fn turn_away(stream: TcpStream) {
    let body = json!(Failure::unavailable(format!("{MOST_CONNECTIONS} connections are open"))).to_string();
    let head = "HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\ncontent-type: application/json";
    let answer = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    let _ = stream.into_std().and_then(|mut stream| stream.write_all(answer.as_bytes()));
}
