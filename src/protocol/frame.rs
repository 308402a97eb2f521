//! Framing: a big-endian length, a channel byte, then the payload.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// A longer frame ends the connection.
const LONGEST: usize = 16 << 20;
const HEADER: usize = 5;

/// What a payload is. Terminal traffic has channels of its own so that it is never escaped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    Json = 0,
    Stdout = 1,
    Stderr = 2,
    /// What a person typed or piped in.
    Keys = 3,
    /// A terminal's answer to a query.
    Reply = 4,
    /// Mouse and focus reports, which are not typing.
    Pointer = 5,
}

#[derive(Debug, PartialEq)]
pub struct Frame {
    pub channel: Channel,
    pub payload: Vec<u8>,
}

impl Frame {
    /// The JSON message in this frame. `None` for another channel, or for a message that this release does
    /// not know.
    pub fn message<T: DeserializeOwned>(&self) -> Option<T> {
        (self.channel == Channel::Json).then(|| serde_json::from_slice(&self.payload).ok())?
    }
}

pub fn encode(channel: Channel, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes()[..], &[channel as u8], payload].concat()
}

pub fn encode_message(message: &impl Serialize) -> Vec<u8> {
    // Only a path that is not UTF-8 fails to serialise; the reader skips the empty frame.
    encode(Channel::Json, &serde_json::to_vec(message).unwrap_or_default())
}

/// Cuts a byte stream into frames.
#[derive(Default)]
pub struct Decoder {
    buffer: Vec<u8>,
    consumed: usize,
    is_unbounded: bool,
}

impl Decoder {
    /// A decoder with no size limit, for the answers to one's own requests: a page of events or a list of
    /// agents may be of any size.
    pub fn unbounded() -> Self {
        Self { is_unbounded: true, ..Self::default() }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.drain(..std::mem::take(&mut self.consumed));
        self.buffer.extend_from_slice(bytes);
    }

    pub fn pop(&mut self) -> io::Result<Option<Frame>> {
        use Channel::*;
        while let [a, b, c, d, channel, rest @ ..] = &self.buffer[self.consumed..] {
            let length = u32::from_be_bytes([*a, *b, *c, *d]) as usize;
            if length > LONGEST && !self.is_unbounded {
                return Err(io::Error::new(io::ErrorKind::InvalidData, "a message is over 16 MiB"));
            }
            let Some(payload) = rest.get(..length) else { break };
            self.consumed += HEADER + length;
            if let Some(&channel) = [Json, Stdout, Stderr, Keys, Reply, Pointer].get(usize::from(*channel)) {
                return Ok(Some(Frame { channel, payload: payload.to_vec() }));
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_survive_any_split_and_unknown_channels_are_skipped() {
        let stream =
            [encode(Channel::Keys, b"ab"), vec![0, 0, 0, 1, 99, 7], encode(Channel::Stdout, b"")].concat();
        for size in 1..=stream.len() {
            let (mut decoder, mut frames) = (Decoder::default(), Vec::new());
            for chunk in stream.chunks(size) {
                decoder.push(chunk);
                frames.extend(std::iter::from_fn(|| decoder.pop().unwrap()).map(|f| (f.channel, f.payload)));
            }
            assert_eq!(frames, [(Channel::Keys, b"ab".to_vec()), (Channel::Stdout, vec![])]);
        }
    }

    #[test]
    fn an_oversized_frame_is_refused_from_its_header() {
        let mut decoder = Decoder::default();
        decoder.push(b"GET / HTTP/1.1");
        assert!(decoder.pop().is_err());
    }
}
