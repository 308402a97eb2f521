//! Turns terminal output into text.

use crate::model::Size;

pub struct Readable;

impl Readable {
    pub fn new(_size: Size) -> Self {
        Self
    }

    pub fn feed(&mut self, bytes: &[u8], out: &mut String) {
        out.push_str(&anstream::adapter::strip_str(&String::from_utf8_lossy(bytes)).to_string());
    }

    pub fn settle(&mut self, _out: &mut String) {}

    pub fn finish(self, _out: &mut String) {}
}
