//! Walks a dump's stacks by each module's unwind tables, and names frames from its symbols and exports.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;

use framehop::x86_64::{CacheX86_64, Reg, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{FrameAddress, ModuleSectionInfo, Unwinder};
use memmap2::Mmap;
use object::read::pe::PeFile64;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::minidump::{Minidump, Module, Thread};
use super::{Frame, Stack};

const MOST_FRAMES: usize = 256;
const MOST_PIECES: usize = 32;

/// The length of the code that makes a system call.
const STUB: u64 = 32;

/// The order in which a dump has them.
const REGISTERS: [Reg; 16] = {
    use Reg::*;
    [RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15]
};

pub fn of(dump: &Minidump) -> Vec<Stack> {
    let modules: Vec<Module> = dump.modules().collect();
    let files: Vec<_> = modules.iter().map(|module| map(&module.path)).collect();
    let images: Vec<_> =
        files.iter().map(|file| PeFile64::parse(&file.as_ref()?[..]).ok().map(Image)).collect();
    let mut unwinder = UnwinderX86_64::new();
    for (module, image) in modules.iter().zip(&images).filter_map(|(module, it)| Some((module, it.as_ref()?)))
    {
        unwinder.add_module(framehop::Module::new(
            module.path.clone(),
            module.range.clone(),
            module.range.start,
            image,
        ));
    }
    let mut stacks: Vec<_> = dump.threads().map(|thread| walk(dump, &thread, &unwinder, &modules)).collect();
    for (module, image) in modules.iter().zip(&images) {
        let frames = stacks.iter_mut().flat_map(|stack| stack.frames.iter_mut().enumerate());
        name_in(
            module,
            image.as_ref(),
            frames.filter(|(_, frame)| module.range.contains(&frame.address)).collect(),
        );
    }
    stacks
}

fn map(path: &str) -> Option<Mmap> {
    // SAFETY: Windows lets nobody write to a file that a process is running.
    unsafe { Mmap::map(&File::open(path).ok()?) }.ok()
}

/// It ends at the first address that is in no module: a walk gone astray would print the stack's data.
fn walk(dump: &Minidump, thread: &Thread, unwinder: &UnwinderX86_64<&[u8]>, modules: &[Module]) -> Stack {
    let stack = Stack { thread: thread.id, ..Stack::default() };
    let Some([general @ .., start]) = dump.registers(thread) else {
        return Stack { note: Some("no stack: it was exiting".into()), ..stack };
    };
    let (mut state, mut cache) = (UnwindRegsX86_64::new(start, 0, 0), CacheX86_64::new());
    REGISTERS.into_iter().zip(general).for_each(|(register, value)| state.set(register, value));
    let word = |address: u64| {
        dump.stack(thread).get(address.checked_sub(thread.stack_start)? as usize..)?.first_chunk()
    };
    let mut read = |address| word(address).copied().map(u64::from_le_bytes).ok_or(());
    let mut frame = FrameAddress::from_instruction_pointer(start);
    let callers = std::iter::from_fn(|| {
        let caller = unwinder.unwind_frame(frame, &mut state, &mut cache, &mut read).ok()??;
        frame = FrameAddress::from_return_address(caller)?;
        modules.iter().any(|module| module.range.contains(&caller)).then_some(caller)
    });
    let addresses = [start].into_iter().chain(callers).take(MOST_FRAMES);
    let frames: Vec<_> = addresses.map(|address| Frame { address, ..Frame::default() }).collect();
    Stack { note: (frames.len() == MOST_FRAMES).then(|| "outer frames are left out".into()), frames, ..stack }
}

fn name_in(module: &Module, image: Option<&Image>, frames: Vec<(usize, &mut Frame)>) {
    let names = image.filter(|_| !frames.is_empty()).map(Image::names).unwrap_or_default();
    let file = module.path.rsplit('\\').next().unwrap_or_default();
    for (depth, frame) in frames {
        let offset = frame.address - module.range.start;
        // A return address may lie just past the end of the function that made the call.
        let start =
            image.and_then(|image| image.start_of_function(offset.saturating_sub(depth.min(1) as u64)));
        // Only a name for that very function counts: among exports, the nearest is a wrong one.
        let starts = start.map_or(offset.saturating_sub(STUB - 1)..=offset, |start| start..=start);
        let name =
            names.range(starts).next_back().map(|(_, name)| name).map(|name| String::from_utf8_lossy(name));
        frame.function = name.map(|name| format!("{:#}", rustc_demangle::demangle(&name)));
        frame.module = Some((file.to_owned(), offset));
    }
}

type Piece = [[u8; 4]; 3];

struct Image<'a>(PeFile64<'a>);

impl<'a> Image<'a> {
    /// By their offsets in the module.
    fn names(&self) -> BTreeMap<u64, &'a [u8]> {
        let functions = self.0.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text);
        let functions = functions.filter_map(|symbol| Some((symbol.address(), symbol.name_bytes().ok()?)));
        let mut names: BTreeMap<_, _> = functions
            .map(|(address, name)| (address.wrapping_sub(self.0.relative_address_base()), name))
            .collect();
        let Ok(Some(exports)) = self.0.export_table() else { return names };
        for (pointer, index) in exports.name_iter() {
            if let (Ok(name), Ok(offset)) =
                (exports.name_from_pointer(pointer), exports.address_by_index(index))
            {
                names.entry(offset.into()).or_insert(name);
            }
        }
        names
    }

    /// Nothing for a function that calls no other, which need not be listed.
    fn start_of_function(&self, offset: u64) -> Option<u64> {
        // Each entry is a piece's start, its end, and where its unwind codes are. They are sorted.
        let table = self.0.section_by_name(".pdata")?.data().ok()?.as_chunks::<4>().0.as_chunks::<3>().0;
        let number = |bytes| u64::from(u32::from_le_bytes(bytes));
        let piece = table.get(table.partition_point(|[_, end, _]| number(*end) <= offset));
        let piece = piece.copied().filter(|[start, ..]| number(*start) <= offset);
        let [start, ..] =
            std::iter::successors(piece, |piece| self.continued_by(piece)).take(MOST_PIECES).last()?;
        Some(number(start))
    }

    /// A function may be in several pieces. The unwind codes of each but the first end in another's entry.
    fn continued_by(&self, [.., codes]: &Piece) -> Option<Piece> {
        const IS_CHAINED: u8 = 4 << 3;
        let codes = self.0.section_table().pe_data_at(self.0.data(), u32::from_le_bytes(*codes))?;
        let ([flags, _, count, _], codes) = codes.split_first_chunk()?;
        let after = codes.get(2 * usize::from(*count).next_multiple_of(2)..)?;
        after.as_chunks().0.first_chunk().copied().filter(|_| flags & IS_CHAINED != 0)
    }
}

impl<'a> ModuleSectionInfo<&'a [u8]> for &Image<'a> {
    fn base_svma(&self) -> u64 {
        self.0.relative_address_base()
    }

    fn section_svma_range(&mut self, name: &[u8]) -> Option<Range<u64>> {
        self.0.section_by_name_bytes(name).map(|found| found.address()..found.address() + found.size())
    }

    fn section_data(&mut self, name: &[u8]) -> Option<&'a [u8]> {
        self.0.section_by_name_bytes(name)?.data().ok()
    }
}
