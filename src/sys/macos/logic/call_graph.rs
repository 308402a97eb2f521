//! The report that `sample` prints.
//!
//! Under `Call graph:` each thread has a tree of calls, outermost first, with the commonest branch at the
//! top. Every line is indentation, a count of samples, and a thread or a frame.

use std::ops::RangeInclusive;

use crate::sys::inspect::{Frame, Stack};

/// Frames further out than this many are left out.
const MOST_FRAMES: usize = 128;

struct Line<'a> {
    depth: usize,
    samples: u32,
    text: &'a str,
}

impl<'a> Line<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let rest = line.trim_start_matches([' ', '+', '!', ':', '|']);
        let (samples, text) = rest.split_once(' ')?;
        Some(Self { depth: line.len() - rest.len(), samples: samples.parse().ok()?, text })
    }
}

/// For each thread, the stack that it was most often seen with.
pub fn stacks(report: &str) -> Vec<Stack> {
    let images: Vec<_> = section(report, "Binary Images:").filter_map(image).collect();
    let lines: Vec<Line> = section(report, "Call graph:").filter_map(Line::parse).collect();
    let top = lines.first().map_or(0, |line| line.depth);
    lines.chunk_by(|_, next| next.depth > top).filter_map(|tree| stack(tree, &images)).collect()
}

fn section<'a>(report: &'a str, heading: &'a str) -> impl Iterator<Item = &'a str> {
    report.lines().skip_while(move |line| *line != heading).skip(1).take_while(|line| !line.is_empty())
}

fn stack(tree: &[Line], images: &[RangeInclusive<u64>]) -> Option<Stack> {
    let branch = tree.chunk_by(|caller, callee| callee.depth > caller.depth).next()?;
    let (thread, calls) = branch.split_first()?;
    // `Thread_ID`, then `: NAME` if it has one, then the queue that it serves, if any.
    let label = thread.text.strip_prefix("Thread_")?;
    let (id, name) = label.split_at(label.find([':', ' ']).unwrap_or(label.len()));
    let (seen, all) = (branch.last()?.samples, thread.samples);
    Some(Stack {
        // A queue that moved between threads has `<multiple>`.
        thread: id.parse::<u64>().unwrap_or(0) as u32,
        name: name.trim_start_matches(':').split_whitespace().collect::<Vec<_>>().join(" "),
        frames: calls.iter().rev().take(MOST_FRAMES).map(|call| frame(call.text, images)).collect(),
        note: (seen < all).then(|| format!("it was running, and was here in {seen} of {all} samples")),
    })
}

/// `FUNCTION  (in FILE) + OFFSET  [ADDRESS]`, with `???` for an unknown function and no file for generated
/// code. There may be several offsets and addresses, and then a source line.
fn frame(text: &str, images: &[RangeInclusive<u64>]) -> Frame {
    let (call, addresses) = text.rsplit_once("  [").unwrap_or((text, ""));
    let address = addresses.split([',', ']']).next().and_then(hex).unwrap_or(0);
    let (function, place) = call.rsplit_once("  (in ").unwrap_or((call, ""));
    let file = place.rsplit_once(')').map(|(file, _)| file).filter(|file| *file != "<unknown binary>");
    let base = images.iter().find(|image| image.contains(&address)).map_or(0, |image| *image.start());
    Frame {
        address,
        module: file.map(|file| (file.to_owned(), address - base)),
        function: (function != "???").then(|| function.to_owned()),
    }
}

/// `FIRST - LAST NAME ...`
fn image(line: &str) -> Option<RangeInclusive<u64>> {
    let mut words = line.split_whitespace();
    Some(hex(words.next()?)?..=hex(words.nth(1)?)?)
}

fn hex(word: &str) -> Option<u64> {
    u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Made up, in the form of published reports.
    const REPORT: &str = "\
Analysis of sampling node (pid 501) every 100 milliseconds
Process:         node [501]
----

Call graph:
    10 Thread_7001   DispatchQueue_1: com.apple.main-thread  (serial)
    + 10 start  (in dyld) + 6076  [0x18d0e2b98]
    +   10 node::Start(int, char**)  (in node) + 128  [0x1000034a0]  node.cc:12
    +     7 ???  (in node)  load address 0x100000000 + 0x5c6a  [0x100005c6a]
    +     ! 6 ???  (in <unknown binary>)  [0x280001000]
    +     ! : 6 -[Worker spin:]  (in Helper (GPU)) + 8,12,...  [0x104000010,0x104000014,...]
    +     ! 1 rare  (in node) + 4  [0x100000004]
    +     3 kevent  (in libsystem_kernel.dylib) + 8  [0x18d3e1234]
    +       3 deeper  (in node) + 4  [0x100000008]
    10 Thread_7002: tokio worker
      10 thread_start  (in libsystem_pthread.dylib) + 8  [0x18d41c0fc]
        10 __psynch_mutexwait  (in libsystem_kernel.dylib) + 8  [0x18d3e2c4c]

Total number in stack (recursive counted multiple, when >=5):
        10 Thread_1  (in node) + 4  [0x100000004]

Binary Images:
       0x100000000 -        0x103ffffff +node (0) <0A> /opt/node
       0x18d3e0000 -        0x18d3effff  libsystem_kernel.dylib (1) <0B> /usr/lib/libsystem_kernel.dylib
";

    fn functions(stack: &Stack) -> Vec<&str> {
        stack.frames.iter().map(|frame| frame.function.as_deref().unwrap_or("?")).collect()
    }

    #[test]
    fn a_waiting_thread_has_its_id_name_and_calls_innermost_first() {
        let [_, worker] = &stacks(REPORT)[..] else { panic!("there are two threads") };
        assert_eq!((worker.thread, worker.name.as_str(), &worker.note), (7002, "tokio worker", &None));
        assert_eq!(functions(worker), ["__psynch_mutexwait", "thread_start"]);
        assert_eq!(worker.frames[0].module, Some(("libsystem_kernel.dylib".into(), 0x2c4c)));
    }

    #[test]
    fn a_running_thread_has_its_commonest_stack_and_says_so() {
        let main = &stacks(REPORT)[0];
        assert_eq!(functions(main), ["-[Worker spin:]", "?", "?", "node::Start(int, char**)", "start"]);
        assert_eq!(main.frames[0].module, Some(("Helper (GPU)".into(), 0x104000010)));
        assert_eq!((main.frames[1].address, &main.frames[1].module), (0x280001000, &None));
        assert_eq!(main.frames[2].module, Some(("node".into(), 0x5c6a)));
        assert!(main.note.as_ref().unwrap().contains("6 of 10"));
    }

    #[test]
    fn a_report_cut_anywhere_gives_only_the_threads_that_it_has() {
        let counts: Vec<usize> = (0..REPORT.len()).map(|end| stacks(&REPORT[..end]).len()).collect();
        assert!(counts.is_sorted() && counts[0] == 0 && counts.last() == Some(&2));
    }
}
