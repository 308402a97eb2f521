//! What arrives on the sockets of keepers and the daemon.

use serde::Serialize;
use serde::de::DeserializeOwned;
use sheepdog::protocol::api::Request;
use sheepdog::protocol::frame::{self, Channel, Decoder, Frame};
use sheepdog::protocol::keeper::{FromKeeper, ToKeeper};

use super::{assert_reads_back, however_split};

/// The frames of a stream, and whether it was then refused.
fn decode(stream: &[u8], chunk: usize) -> (Vec<Frame>, bool) {
    let (mut decoder, mut frames) = (Decoder::default(), Vec::new());
    for chunk in stream.chunks(chunk) {
        decoder.push(chunk);
        while let Some(popped) = decoder.pop().transpose() {
            let Ok(frame) = popped else { return (frames, true) };
            frames.push(frame);
        }
    }
    (frames, false)
}

fn encode(frames: &[Frame]) -> Vec<u8> {
    frames.iter().flat_map(|frame| frame::encode(frame.channel, &frame.payload)).collect()
}

fn check_message<T: Serialize + DeserializeOwned>(frame: &Frame) {
    frame.message::<T>().iter().for_each(assert_reads_back);
}

/// The bytes are taken as a stream, and then as the payload of one frame.
pub fn protocol(bytes: &[u8]) {
    let (mut frames, _) = however_split(|chunk| decode(bytes, chunk));
    frames.push(Frame { channel: Channel::Json, payload: bytes.into() });
    for frame in &frames {
        check_message::<ToKeeper>(frame);
        check_message::<FromKeeper>(frame);
        check_message::<Request>(frame);
    }
    assert_eq!(decode(&encode(&frames), 7), (frames, false));
}
