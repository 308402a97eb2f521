//! What is where in the memory of a process.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use memmap2::{Mmap, MmapMut};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSegment};
use procfs::FromRead;
use procfs::process::Stat;

use super::Refusal;
use crate::sys::inspect::read;

pub struct Layout {
    /// In order of address.
    regions: Vec<Region>,
    pub modules: Vec<Module>,
    /// Above this, the main thread's stack holds the command line and the environment.
    stack_top: u64,
}

struct Region {
    range: Range<u64>,
    readable: bool,
    executable: bool,
    offset: u64,
    name: String,
}

/// A program or library.
pub struct Module {
    pub range: Range<u64>,
    pub path: String,
    /// Missing if the file cannot be opened, or has been replaced.
    image: Option<Mmap>,
}

impl Region {
    /// Whether this region is the next segment of the same module, rather than that file mapped again: V8
    /// maps a part of its own program beside the code that it generates.
    fn continues(&self, previous: &Self) -> bool {
        const WIDEST_GAP: u64 = 64 << 20;
        let gap = self.range.start.saturating_sub(previous.range.end);
        self.name == previous.name && gap <= if self.offset == 0 { 0 } else { WIDEST_GAP }
    }

    fn parse(line: &str) -> Option<Self> {
        let words: Vec<&str> = line.splitn(6, ' ').collect();
        let [range, access, offset, _, _, ref name @ ..] = words[..] else { return None };
        let hex = |number| u64::from_str_radix(number, 16).ok();
        let (start, end) = range.split_once('-')?;
        Some(Self {
            range: hex(start)?..hex(end)?,
            readable: access.contains('r'),
            executable: access.contains('x'),
            offset: hex(offset)?,
            name: name.concat().trim_start().to_owned(),
        })
    }
}

impl Layout {
    pub fn read(pid: u32, memory: &File) -> Result<Self, Refusal> {
        let regions: Vec<Region> =
            read(format!("/proc/{pid}/maps")).lines().filter_map(Region::parse).collect();
        if regions.last().is_none_or(|highest| highest.range.end <= 1 << 32) {
            return Err(Refusal::because("it is not a 64-bit program"));
        }
        let named: Vec<&Region> =
            regions.iter().filter(|region| region.name.starts_with('/') || region.name == "[vdso]").collect();
        let files = named.chunk_by(|a, b| b.continues(a));
        let code = files.filter(|parts| parts[0].offset == 0 && parts.iter().any(|part| part.executable));
        let modules = code.map(|parts| Module {
            range: parts[0].range.start..parts[parts.len() - 1].range.end,
            path: parts[0].name.clone(),
            image: image(pid, parts[0], memory),
        });
        let stack_top = Stat::from_file(format!("/proc/{pid}/stat")).map_or(0, |stat| stat.startstack);
        Ok(Self { modules: modules.collect(), regions, stack_top })
    }

    fn region(&self, address: u64) -> Option<&Region> {
        let index = self.regions.partition_point(|region| region.range.end <= address);
        self.regions.get(index).filter(|region| region.range.contains(&address))
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.region(address).is_some_and(|region| region.executable)
    }

    /// The part of a stack that is in use, or the innermost `limit` bytes of it.
    pub fn stack(&self, pointer: u64, limit: u64) -> Range<u64> {
        // A function that calls no other may keep 128 bytes below the pointer.
        let start = (pointer & !7).saturating_sub(128);
        let holds_top = |region: &Region| region.range.contains(&self.stack_top);
        let most = start.saturating_add(limit);
        match self.region(pointer) {
            Some(region) if holds_top(region) => start.max(region.range.start)..most.min(self.stack_top),
            Some(region) => start.max(region.range.start)..most.min(region.range.end),
            // The main stack has grown since the map was read.
            None if pointer < self.stack_top => start..most.min(self.stack_top),
            None => start..start,
        }
    }

    /// Keeps an address or a small number, which is all that unwinding needs, and zeroes anything that
    /// could be text.
    pub fn scrub(&self, word: u64) -> u64 {
        let is_small = (word as i64).unsigned_abs() < 4096;
        if is_small || self.region(word).is_some_and(|region| region.readable) { word } else { 0 }
    }
}

fn image(pid: u32, first: &Region, memory: &File) -> Option<Mmap> {
    let Range { start, end } = first.range;
    if first.name == "[vdso]" {
        let mut copy = MmapMut::map_anon((end - start) as usize).ok()?;
        memory.read_exact_at(&mut copy, start).ok()?;
        return copy.make_read_only().ok();
    }
    // The first two paths reach a file that an upgrade has replaced, but the second needs privileges.
    let program = format!("/proc/{pid}/exe");
    let is_program = fs::read_link(&program).is_ok_and(|path| path.as_os_str() == first.name.as_str());
    let others =
        [format!("/proc/{pid}/map_files/{start:x}-{end:x}"), format!("/proc/{pid}/root{}", first.name)];
    is_program.then_some(program).into_iter().chain(others).find_map(|path| map(&path))
}

pub fn map(path: &str) -> Option<Mmap> {
    // Opening a device can have effects.
    fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    // SAFETY: the bytes are only parsed, with bounds checks. A file cut short meanwhile ends the dumper,
    // which its parent allows for.
    unsafe { Mmap::map(&File::open(path).ok()?) }.ok()
}

pub type Elf<'a> = ElfFile64<'a, Endianness>;

impl Module {
    pub fn elf(&self) -> Option<Elf<'_>> {
        Elf::parse(&self.image.as_ref()?[..]).ok()
    }

    /// The address that the file's own tables give its first byte: 0, unless it cannot be moved.
    pub fn linked_at(&self) -> u64 {
        let first =
            |elf: Elf| elf.segments().next().map(|first| first.address().wrapping_sub(first.file_range().0));
        self.elf().and_then(first).unwrap_or(0)
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        self.elf()?.build_id().ok()?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_distant_mapping_of_the_same_file_is_no_part_of_its_module() {
        let region =
            |range| Region::parse(&format!("{range} r-xp 00001000 fe:00 7    /my bin/node")).unwrap();
        assert!(region("600000-700000").continues(&region("400000-500000")));
        assert!(!region("7f0000000000-7f0000001000").continues(&region("400000-500000")));
    }
}
