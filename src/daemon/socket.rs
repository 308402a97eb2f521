//! The daemon's socket: a task for each client, which passes its requests to the loop.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::input::Handle;
use crate::protocol::api::Code;
use crate::protocol::frame::{self, Decoder, Frame};
use crate::sys::socket::{self, AsyncListener, AsyncStream};

pub async fn accept(listener: AsyncListener, handle: Handle) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) if socket::is_own_user(&stream) => {
                drop(tokio::spawn(serve(stream, handle.clone())))
            }
            Ok(_) => {}
            // Out of descriptors, most likely; some will be closed.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn serve(mut stream: AsyncStream, handle: Handle) -> io::Result<()> {
    let mut decoder = Decoder::default();
    loop {
        let reply = match read_frame(&mut stream, &mut decoder).await?.message() {
            Some(request) => tokio::select! {
                biased;
                reply = handle.request(request) => reply.ok_or(io::ErrorKind::ConnectionAborted)?,
                // The client has hung up, and its wait goes with it.
                _ = stream.read_u8() => return Ok(()),
            },
            None => Err(Code::Error.because(
                "the running daemon is too old for this command; `sheepdog daemon stop` ends it and leaves agents running",
            )),
        };
        stream.write_all(&frame::encode_message(&reply)).await?;
    }
}

/// Cancelling this loses nothing. The end of the stream is an error.
pub async fn read_frame(reader: &mut (impl AsyncRead + Unpin), decoder: &mut Decoder) -> io::Result<Frame> {
    // Each agent's connection holds one for as long as it waits.
    let mut buffer = [0; 1024];
    loop {
        if let Some(frame) = decoder.pop()? {
            return Ok(frame);
        }
        match reader.read(&mut buffer).await? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => decoder.push(&buffer[..count]),
        }
    }
}
