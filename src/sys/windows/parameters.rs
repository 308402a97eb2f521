//! A process's command line and environment, read from its own memory.

use std::io;
use std::mem::offset_of;

use windows_sys::Win32::System::Diagnostics::Debug::ReadProcessMemory;
use windows_sys::Win32::System::Memory::{MEMORY_BASIC_INFORMATION, VirtualQueryEx};
use windows_sys::Win32::System::Threading::{
    PEB, PROCESS_QUERY_INFORMATION, PROCESS_VM_READ, RTL_USER_PROCESS_PARAMETERS,
};

use super::handle::check;
use super::process::Opened;

/// A length in bytes, then the address of the text, and then that of the environment.
const COMMAND_LINE: usize = offset_of!(RTL_USER_PROCESS_PARAMETERS, CommandLine);

/// No more of an environment is read.
const LARGEST: usize = 4 << 20;

pub struct Parameters {
    process: Opened,
    address: usize,
}

impl Parameters {
    pub fn of(pid: u32) -> io::Result<Self> {
        let process = Opened::new(pid, PROCESS_QUERY_INFORMATION | PROCESS_VM_READ)?;
        let block = process.basics()?.PebBaseAddress.addr();
        let unplaced = Self { process, address: 0 };
        Ok(Self { address: unplaced.pointer(block + offset_of!(PEB, ProcessParameters))?, ..unplaced })
    }

    fn read<T: Copy + Default>(&self, address: usize, count: usize) -> io::Result<Vec<T>> {
        let mut items = vec![T::default(); count];
        let (from, size) = (std::ptr::without_provenance(address), size_of_val(&items[..]));
        // SAFETY: `items` has room, and is only ever of plain numbers.
        check(unsafe {
            ReadProcessMemory(
                self.process.0.raw(),
                from,
                items.as_mut_ptr().cast(),
                size,
                std::ptr::null_mut(),
            )
        })?;
        Ok(items)
    }

    fn pointer(&self, address: usize) -> io::Result<usize> {
        Ok(self.read(address, 1)?[0])
    }

    pub fn arguments(&self) -> io::Result<Vec<String>> {
        let length = self.read::<u16>(self.address + COMMAND_LINE, 1)?[0] / 2;
        let line = self.read(self.pointer(self.address + COMMAND_LINE + 8)?, length.into())?;
        Ok(split(&String::from_utf16_lossy(&line)))
    }

    /// Its `KEY=VALUE` entries as they are now, each ending in a NUL.
    pub fn environment(&self) -> io::Result<String> {
        let (start, mut region) = (self.pointer(self.address + COMMAND_LINE + 16)?, Default::default());
        let (asked, size) = (std::ptr::without_provenance(start), size_of::<MEMORY_BASIC_INFORMATION>());
        // SAFETY: `region` is of the type that it fills.
        check(unsafe { VirtualQueryEx(self.process.0.raw(), asked, &mut region, size) } as i32)?;
        let readable = (region.BaseAddress.addr() + region.RegionSize).saturating_sub(start).min(LARGEST) / 2;
        let mut block = Vec::<u16>::new();
        while block.len() < readable {
            let (seen, count) = (block.len(), (readable - block.len()).min(16 << 10));
            block.extend(self.read::<u16>(start + 2 * seen, count)?);
            let from = seen.saturating_sub(1);
            if let Some(end) = block[from..].windows(2).position(|pair| pair == [0, 0]) {
                block.truncate(from + end + 1);
                break;
            }
        }
        Ok(String::from_utf16_lossy(&block))
    }
}

/// Splits a command line as the C runtime does. The system's own function would load its whole shell.
pub fn split(line: &str) -> Vec<String> {
    let (mut words, mut word, mut is_quoted) = (Vec::new(), None::<String>, false);
    let mut rest = line.chars().peekable();
    while let Some(character) = rest.next() {
        if matches!(character, ' ' | '\t') && !is_quoted {
            words.extend(word.take());
            continue;
        }
        let word = word.get_or_insert_default();
        match character {
            '"' if is_quoted && rest.next_if_eq(&'"').is_some() => word.push('"'),
            '"' => is_quoted = !is_quoted,
            // Backslashes escape only before a quote, and never in the program's name.
            '\\' if !words.is_empty() => {
                let count = 1 + std::iter::from_fn(|| rest.next_if_eq(&'\\')).count();
                let escapes = rest.peek() == Some(&'"');
                word.push_str(&"\\".repeat(if escapes { count / 2 } else { count }));
                word.extend(rest.next_if(|_| escapes && count % 2 == 1));
            }
            other => word.push(other),
        }
    }
    words.into_iter().chain(word).collect()
}
