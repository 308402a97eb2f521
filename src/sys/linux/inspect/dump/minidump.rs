//! Lays a snapshot out as a minidump. It has no stream for the environment or the command line.

use minidump_common::format::{
    self as md, MINIDUMP_LOCATION_DESCRIPTOR as Location, MINIDUMP_STREAM_TYPE as Stream,
};
use scroll::ctx::{SizeWith, TryIntoCtx};
use scroll::{Endian, LE, Pwrite};

use super::{Snapshot, cpu};

trait Record: TryIntoCtx<Endian, Error = scroll::Error> + SizeWith<Endian> {}
impl<T: TryIntoCtx<Endian, Error = scroll::Error> + SizeWith<Endian>> Record for T {}

fn encode<T: Record>(record: T) -> Vec<u8> {
    let mut bytes = vec![0; T::size_with(&LE)];
    bytes.pwrite_with(record, 0, LE).expect("a record fits its own size");
    bytes
}

fn all<T: Record>(records: Vec<T>) -> Vec<u8> {
    records.into_iter().flat_map(encode).collect()
}

fn counted<T: Record>(records: Vec<T>) -> Vec<u8> {
    [encode(records.len() as u32), all(records)].concat()
}

struct Writer<'a> {
    bytes: Vec<u8>,
    directory: Vec<md::MINIDUMP_DIRECTORY>,
    clean: &'a dyn Fn(&str) -> String,
}

pub fn write(snapshot: &Snapshot, clean: &dyn Fn(&str) -> String) -> Vec<u8> {
    let mut writer =
        Writer { bytes: vec![0; md::MINIDUMP_HEADER::size_with(&LE)], directory: Vec::new(), clean };
    writer.system(snapshot.pid);
    writer.threads(snapshot);
    writer.modules(snapshot);
    writer.descriptors(snapshot);
    let directory = std::mem::take(&mut writer.directory);
    let header = encode(md::MINIDUMP_HEADER {
        signature: md::MINIDUMP_SIGNATURE,
        version: md::MINIDUMP_VERSION,
        stream_count: directory.len() as u32,
        stream_directory_rva: writer.put(&all(directory)).rva,
        checksum: 0,
        time_date_stamp: jiff::Timestamp::now().as_second() as u32,
        flags: 0,
    });
    writer.bytes[..header.len()].copy_from_slice(&header);
    writer.bytes
}

impl Writer<'_> {
    fn put(&mut self, bytes: &[u8]) -> Location {
        self.bytes.resize(self.bytes.len().next_multiple_of(8), 0);
        let location = Location { data_size: bytes.len() as u32, rva: self.bytes.len() as u32 };
        self.bytes.extend_from_slice(bytes);
        location
    }

    fn text(&mut self, text: &str) -> u32 {
        let units: Vec<u8> = (self.clean)(text).encode_utf16().flat_map(u16::to_le_bytes).collect();
        self.put(&[encode(units.len() as u32), units, vec![0; 2]].concat()).rva
    }

    fn stream(&mut self, kind: Stream, bytes: &[u8]) {
        let location = self.put(bytes);
        self.directory.push(md::MINIDUMP_DIRECTORY { stream_type: kind as u32, location });
    }

    fn system(&mut self, pid: u32) {
        let release = crate::sys::inspect::read("/proc/sys/kernel/osrelease");
        let info = md::MINIDUMP_SYSTEM_INFO {
            processor_architecture: cpu::ARCHITECTURE,
            processor_level: 0,
            processor_revision: 0,
            number_of_processors: std::thread::available_parallelism().map_or(1, |n| n.get().min(255) as u8),
            product_type: 0,
            major_version: 0,
            minor_version: 0,
            build_number: 0,
            platform_id: md::PlatformId::Linux as u32,
            csd_version_rva: self.text(&format!("Linux {}", release.trim())),
            suite_mask: 0,
            reserved2: 0,
            cpu: md::CPU_INFORMATION { data: [0; 24] },
        };
        self.stream(Stream::SystemInfoStream, &encode(info));
        // The structure's size, which fields are set, the pid, and three times that are left unset.
        let misc = vec![24, md::MiscInfoFlags::MINIDUMP_MISC1_PROCESS_ID.bits(), pid, 0, 0, 0];
        self.stream(Stream::MiscInfoStream, &all(misc));
    }

    fn threads(&mut self, Snapshot { threads, layout, .. }: &Snapshot) {
        let mut records = Vec::new();
        let mut names = Vec::new();
        let mut stacks = Vec::new();
        for thread in threads {
            let Some(registers) = &thread.registers else { continue };
            let mut scrubbed = thread.stack.clone();
            for word in scrubbed.as_chunks_mut().0.iter_mut().filter(|word| **word != [0; 8]) {
                *word = layout.scrub(u64::from_ne_bytes(*word)).to_ne_bytes();
            }
            let memory = self.put(&scrubbed);
            let stack = md::MINIDUMP_MEMORY_DESCRIPTOR { start_of_memory_range: thread.stack_start, memory };
            stacks.push(stack);
            records.push(md::MINIDUMP_THREAD {
                thread_id: thread.id,
                suspend_count: 0,
                priority_class: 0,
                priority: 0,
                teb: 0,
                stack,
                thread_context: self.put(&encode(cpu::context(registers, |word| layout.scrub(word)))),
            });
            let thread_name_rva = self.text(&thread.name).into();
            names.push(md::MINIDUMP_THREAD_NAME { thread_id: thread.id, thread_name_rva });
        }
        self.stream(Stream::ThreadListStream, &counted(records));
        self.stream(Stream::ThreadNamesStream, &counted(names));
        self.stream(Stream::MemoryListStream, &counted(stacks));
    }

    fn modules(&mut self, snapshot: &Snapshot) {
        let record = |module: &super::layout::Module| md::MINIDUMP_MODULE {
            base_of_image: module.range.start,
            size_of_image: (module.range.end - module.range.start).try_into().unwrap_or(u32::MAX),
            module_name_rva: self.text(&module.path),
            cv_record: module.build_id().map_or_else(Location::default, |id| {
                self.put(&[&encode(md::CvSignature::Elf as u32), id].concat())
            }),
            ..Default::default()
        };
        let records = snapshot.layout.modules.iter().map(record).collect();
        self.stream(Stream::ModuleListStream, &counted(records));
    }

    fn descriptors(&mut self, snapshot: &Snapshot) {
        let record = |(number, name): &(i32, String)| md::MINIDUMP_HANDLE_DESCRIPTOR {
            handle: *number as u64,
            object_name_rva: self.text(name),
            ..Default::default()
        };
        let records: Vec<_> = snapshot.descriptors.iter().map(record).collect();
        let header = md::MINIDUMP_HANDLE_DATA_STREAM {
            size_of_header: md::MINIDUMP_HANDLE_DATA_STREAM::size_with(&LE) as u32,
            size_of_descriptor: md::MINIDUMP_HANDLE_DESCRIPTOR::size_with(&LE) as u32,
            number_of_descriptors: records.len() as u32,
            reserved: 0,
        };
        self.stream(Stream::HandleDataStream, &[encode(header), all(records)].concat());
    }
}
