//! Names frames from the symbol tables on this machine.

use std::collections::BTreeMap;

use object::{Object, ObjectSymbol, SymbolKind};

use super::layout::{self, Elf, Layout, Module};
use crate::sys::inspect::{Frame, Stack};

pub fn name(layout: &Layout, stacks: &mut [Stack]) {
    for module in &layout.modules {
        let frames = stacks.iter_mut().flat_map(|stack| stack.frames.iter_mut().enumerate());
        let frames: Vec<_> = frames.filter(|(_, frame)| module.range.contains(&frame.address)).collect();
        if !frames.is_empty() {
            name_in(module, frames);
        }
    }
}

fn name_in(module: &Module, frames: Vec<(usize, &mut Frame)>) {
    let shift = module.linked_at().wrapping_sub(module.range.start);
    // A return address may lie just past the end of the function that made the call.
    let place =
        |depth: usize, frame: &Frame| frame.address.wrapping_add(shift).wrapping_sub(depth.min(1) as u64);
    let separate = module.build_id().and_then(debug_file);
    let files = [module.elf(), separate.as_ref().and_then(|file| Elf::parse(&file[..]).ok())];
    let mut names: BTreeMap<u64, Option<&str>> =
        frames.iter().map(|(depth, frame)| (place(*depth, frame), None)).collect();
    for symbol in files.iter().flatten().flat_map(|elf| elf.dynamic_symbols().chain(elf.symbols())) {
        // Only a symbol that covers the address counts: in a stripped file the nearest is a wrong name.
        for (_, name) in names.range_mut(symbol.address()..symbol.address().saturating_add(symbol.size())) {
            if name.is_none() && symbol.kind() == SymbolKind::Text {
                *name = symbol.name().ok();
            }
        }
    }
    let names: BTreeMap<u64, String> =
        names.into_iter().filter_map(|(place, name)| Some((place, demangle(name?)))).collect();
    let file = module.path.rsplit('/').next().unwrap_or_default();
    for (depth, frame) in frames {
        frame.function = names.get(&place(depth, frame)).cloned();
        frame.module = Some((file.to_owned(), frame.address.wrapping_add(shift)));
    }
}

/// Where distributions install the symbols that they strip.
fn debug_file(build_id: &[u8]) -> Option<memmap2::Mmap> {
    let (first, rest) = build_id.split_first()?;
    let rest = hex::encode(rest);
    layout::map(&format!("/usr/lib/debug/.build-id/{first:02x}/{rest}.debug"))
}

fn demangle(name: &str) -> String {
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        return format!("{rust:#}");
    }
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    // Without the prefix, a C function called `f` would read as the type `float`.
    let symbol = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    symbol.and_then(|symbol| symbol.demangle_with_options(&options).ok()).unwrap_or_else(|| name.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rust_and_cpp_names_are_made_readable_and_c_names_kept() {
        assert_eq!(demangle("_ZN3std6thread5sleep17h0123456789abcdefE"), "std::thread::sleep");
        assert_eq!(demangle("_ZN4node5StartEiPPc"), "node::Start");
        assert_eq!(demangle("f"), "f");
    }
}
