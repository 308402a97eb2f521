//! Finding the parts of a minidump, and taking out of it whatever could be a secret.

use std::ops::Range;

/// The types of its streams.
const THREADS: u32 = 3;
const MODULES: u32 = 4;
const MEMORY: u32 = 5;
const HANDLES: u32 = 12;
const UNLOADED_MODULES: u32 = 14;
const THREAD_NAMES: u32 = 24;

/// Where a thread's context has the sixteen general registers, and the instruction pointer after them.
const REGISTERS: Range<usize> = 0x78..0x100;

pub struct Minidump(pub Vec<u8>);

pub struct Thread {
    pub id: u32,
    pub stack_start: u64,
    /// Places in the dump.
    stack: Range<usize>,
    context: Range<usize>,
}

pub struct Module {
    pub range: Range<u64>,
    pub path: String,
}

impl Minidump {
    /// Past the end of the dump, everything reads as 0.
    fn bytes<const N: usize>(&self, at: usize) -> [u8; N] {
        self.0.get(at..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N])
    }

    fn number(&self, at: usize) -> usize {
        u32::from_le_bytes(self.bytes(at)) as usize
    }

    fn word(&self, at: usize) -> u64 {
        u64::from_le_bytes(self.bytes(at))
    }

    fn span(&self, start: usize, length: usize) -> Range<usize> {
        start.min(self.0.len())..(start + length).min(self.0.len())
    }

    /// What a size and an offset point to.
    fn located(&self, at: usize) -> Range<usize> {
        self.span(self.number(at + 4), self.number(at))
    }

    /// The text of the string that an offset points to.
    fn string(&self, at: usize) -> Range<usize> {
        Some(self.number(at)).filter(|at| *at != 0).map_or(0..0, |at| self.span(at + 4, self.number(at)))
    }

    fn text(&self, string: Range<usize>) -> String {
        let units: Vec<u16> = self.0[string].as_chunks().0.iter().copied().map(u16::from_le_bytes).collect();
        String::from_utf16_lossy(&units).trim_end_matches('\0').to_owned()
    }

    /// Where each entry of a stream is.
    fn entries(&self, kind: u32) -> impl Iterator<Item = usize> {
        let mut directory = (0..self.number(8)).map(|index| self.number(12) + 12 * index);
        let stream = directory.find(|at| self.number(*at) == kind as usize).map(|at| self.located(at + 4));
        let (header, size, count) = match (stream.as_ref().map(|stream| stream.start), kind) {
            (None, _) => (0, 0, 0),
            (Some(at), THREADS) => (at + 4, 48, self.number(at)),
            (Some(at), MODULES) => (at + 4, 108, self.number(at)),
            (Some(at), MEMORY) => (at + 4, 16, self.number(at)),
            (Some(at), THREAD_NAMES) => (at + 4, 12, self.number(at)),
            // The others begin with their own measures.
            (Some(at), _) => (at + self.number(at), self.number(at + 4), self.number(at + 8)),
        };
        (0..count).map(move |index| header + size * index)
    }

    pub fn threads(&self) -> impl Iterator<Item = Thread> {
        self.entries(THREADS).map(|at| Thread {
            id: self.number(at) as u32,
            stack_start: self.word(at + 24),
            stack: self.located(at + 32),
            context: self.located(at + 40),
        })
    }

    pub fn modules(&self) -> impl Iterator<Item = Module> {
        self.entries(MODULES).map(|at| Module {
            range: self.word(at)..self.word(at) + self.number(at + 8) as u64,
            path: self.text(self.string(at + 20)),
        })
    }

    pub fn stack(&self, thread: &Thread) -> &[u8] {
        &self.0[thread.stack.clone()]
    }

    /// In the processor's own order, and the instruction pointer last.
    pub fn registers(&self, thread: &Thread) -> Option<[u64; 17]> {
        let first = thread.context.start + REGISTERS.start;
        (thread.context.len() >= REGISTERS.end)
            .then(|| std::array::from_fn(|index| self.word(first + 8 * index)))
    }

    /// A copy in which memory and registers hold only what unwinding needs: addresses of code and of stacks,
    /// and small numbers. A program leaves pieces of its environment all over both.
    pub fn scrubbed(&self, clean: &dyn Fn(&str) -> String) -> Vec<u8> {
        let mut copy = self.0.clone();
        let stacks = self.threads().map(|it| it.stack_start..it.stack_start + it.stack.len() as u64 + 1);
        let known: Vec<_> = self.modules().map(|module| module.range).chain(stacks).collect();
        let is_harmless = |word: u64| word < 0x1000 || known.iter().any(|range| range.contains(&word));
        let mut sift = |place: Range<usize>, address: u64| {
            let (unaligned, aligned) =
                copy[place.clone()].split_at_mut(place.len().min(address.wrapping_neg() as usize % 8));
            let (words, rest) = aligned.as_chunks_mut();
            words
                .iter_mut()
                .filter(|word| !is_harmless(u64::from_le_bytes(**word)))
                .for_each(|word| *word = [0; 8]);
            [unaligned, rest].into_iter().for_each(|bytes| bytes.fill(0));
        };
        self.entries(MEMORY).for_each(|at| sift(self.located(at + 8), self.word(at)));
        for thread in self.threads() {
            sift(thread.stack, thread.stack_start);
            sift((thread.context.start + REGISTERS.start).min(thread.context.end)..thread.context.end, 0);
        }
        // Code that a program has generated is in no module.
        for thread in self.threads().filter(|thread| thread.context.len() >= REGISTERS.end) {
            let pointer = thread.context.start + REGISTERS.end - 8..thread.context.start + REGISTERS.end;
            copy[pointer.clone()].copy_from_slice(&self.0[pointer]);
        }
        for (kind, offset) in [(MODULES, 20), (UNLOADED_MODULES, 20), (HANDLES, 12), (THREAD_NAMES, 4)] {
            for string in self.entries(kind).map(|at| self.string(at + offset)).filter(|it| !it.is_empty()) {
                let cleaned = clean(&self.text(string.clone()));
                let mut bytes: Vec<u8> =
                    cleaned.encode_utf16().flat_map(u16::to_le_bytes).take(string.len()).collect();
                copy[string.start - 4..string.start].copy_from_slice(&(bytes.len() as u32).to_le_bytes());
                bytes.resize(string.len(), 0);
                copy[string].copy_from_slice(&bytes);
            }
        }
        copy
    }
}
