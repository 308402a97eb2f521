//! Accepting connections, and bounding what each may cost.
//!
//! A connection carries one request, so none is held open by a client that has shown no token.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::failure::Failure;

/// One more is answered 503 at once.
const MOST_CONNECTIONS: usize = 256;

const LARGEST_HEAD: usize = 32 << 10;
const HEAD_PATIENCE: Duration = Duration::from_secs(5);

/// Closing with input unread resets the connection, and the client would lose its answer with it.
const LINGER: Duration = Duration::from_secs(2);

pub async fn accept(listener: TcpListener, router: Router) {
    let room = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, most likely; some will be closed.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let Ok(permit) = room.clone().try_acquire_owned() else {
            turn_away(stream);
            continue;
        };
        let router = router.clone();
        tokio::spawn(async move {
            serve(stream, router).await;
            drop(permit);
        });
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
