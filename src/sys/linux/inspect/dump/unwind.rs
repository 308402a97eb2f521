//! Walks copied stacks by each module's unwind tables, and by frame pointers through generated code.

use framehop::{ExplicitModuleSectionInfo, FrameAddress, Unwinder as _};
use object::{Object, ObjectSection};

use super::cpu::{self, Cache, Registers, Unwinder};
use super::layout::{Layout, Module};
use super::pause::Copied;
use crate::sys::inspect::{Frame, Stack};

const MOST_FRAMES: usize = 256;

pub fn stacks(layout: &Layout, threads: &[Copied]) -> Vec<Stack> {
    let mut walker = Walker { layout, unwinder: Unwinder::new(), cache: Cache::new() };
    layout.modules.iter().filter_map(tables).for_each(|module| walker.unwinder.add_module(module));
    let stack = |thread: &Copied| {
        let (addresses, note) = match (&thread.registers, thread.unpaused) {
            (None, why) => (Vec::new(), Some(format!("no stack: {}", why.unwrap_or("it was exiting")))),
            (Some(registers), None) => {
                let addresses = walker.walk(thread, registers);
                let note = (addresses.len() == MOST_FRAMES).then(|| "outer frames are left out".to_owned());
                (addresses, note)
            }
            (Some(registers), Some(why)) => {
                let note = format!("not paused, because {why}; outer frames may be wrong");
                (walker.walk_without_frame_pointer(thread, registers), Some(note))
            }
        };
        let frames = addresses.into_iter().map(|address| Frame { address, ..Frame::default() }).collect();
        Stack { thread: thread.id, name: thread.name.clone(), frames, note }
    };
    threads.iter().map(stack).collect()
}

fn tables(module: &Module) -> Option<framehop::Module<&[u8]>> {
    let elf = module.elf()?;
    let range = |name| elf.section_by_name(name).map(|found| found.address()..found.address() + found.size());
    let data = |name| elf.section_by_name(name)?.data().ok();
    let sections = ExplicitModuleSectionInfo {
        base_svma: module.linked_at(),
        text_svma: range(".text"),
        got_svma: range(".got"),
        eh_frame_svma: range(".eh_frame"),
        eh_frame: data(".eh_frame"),
        eh_frame_hdr_svma: range(".eh_frame_hdr"),
        eh_frame_hdr: data(".eh_frame_hdr"),
        ..Default::default()
    };
    Some(framehop::Module::new(module.path.clone(), module.range.clone(), module.range.start, sections))
}

fn word(thread: &Copied, address: u64) -> Option<u64> {
    let offset = usize::try_from(address.checked_sub(thread.stack_start)?).ok()?;
    Some(u64::from_ne_bytes(*thread.stack.get(offset..)?.first_chunk()?))
}

struct Walker<'a> {
    layout: &'a Layout,
    unwinder: Unwinder<&'a [u8]>,
    cache: Cache,
}

impl Walker<'_> {
    fn walk(&mut self, thread: &Copied, registers: &Registers) -> Vec<u64> {
        let start = cpu::pointers(registers).0;
        let walk = self.walk_from(FrameAddress::from_instruction_pointer(start), thread, registers);
        // The unwinder assumes that innermost code without tables, such as Bun's, has no frame. Presenting
        // the address as a caller's makes the unwinder follow its frame pointer.
        match FrameAddress::from_return_address(start.wrapping_add(1)) {
            Some(as_caller) if walk.len() == 1 => self.walk_from(as_caller, thread, registers),
            _ => walk,
        }
    }

    /// The walk ends at the first address that is not code: a walk gone astray would print the stack's data.
    fn walk_from(&mut self, first: FrameAddress, thread: &Copied, registers: &Registers) -> Vec<u64> {
        let mut read = |address| word(thread, address).ok_or(());
        let mut frame = first;
        let mut state = cpu::for_unwinding(registers);
        let callers = std::iter::from_fn(|| {
            let caller = self.unwinder.unwind_frame(frame, &mut state, &mut self.cache, &mut read).ok()??;
            frame = FrameAddress::from_return_address(caller)?;
            self.layout.is_code(caller).then_some(caller)
        });
        [cpu::pointers(registers).0].into_iter().chain(callers).take(MOST_FRAMES).collect()
    }

    /// For a thread whose frame pointer is unknown: tries each stack slot that looks like a frame record, and
    /// keeps the longest walk.
    fn walk_without_frame_pointer(&mut self, thread: &Copied, registers: &Registers) -> Vec<u64> {
        let (instruction, stack, _) = cpu::pointers(registers);
        let layout = self.layout;
        let slots = (stack..thread.stack_start + thread.stack.len() as u64).step_by(8);
        let records = slots.filter(|slot| word(thread, slot + 8).is_some_and(|to| layout.is_code(to)));
        let walks = records.take(32).chain([0]);
        let walks = walks.map(|frame| self.walk(thread, &cpu::from_pointers(instruction, stack, frame)));
        walks.max_by_key(Vec::len).unwrap_or_default()
    }
}
