//! What a CLI says of itself: a hook's payload, and a headless run's output.

use serde_json::Value;
use sheepdog::keeper::headless_output::HeadlessOutput;
use sheepdog::kinds;
use sheepdog::kinds::parse::{self, Payload, parse_payload};
use sheepdog::model::{Exit, RunId};
use sheepdog::protocol::frame::Channel;
use sheepdog::protocol::keeper::{Headless, Report};

use super::{assert_reads_back, however_split, marked, unmarked};

fn depth(value: &Value) -> usize {
    match value {
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

pub fn payload(bytes: &[u8]) {
    let streamed = however_split(|chunk| {
        let mut payload = Payload::default();
        bytes.chunks(chunk).try_for_each(|chunk| payload.push(chunk).map(drop)).ok()?;
        payload.parse().ok()
    });
    let whole = parse_payload(bytes).ok();
    assert!(whole.is_none() || whole == streamed, "a post and a hook differ");
    for spelling in unmarked(bytes).into_iter().flat_map(marked) {
        assert_eq!(parse_payload(&spelling).ok(), whole);
    }
    if let Some(plain) = serde_json::from_slice(bytes).ok().filter(|it| depth(it) < 100) {
        assert!(bytes.len() > 60_000 || whole.as_ref() == Some(&plain), "{plain} is read as {whole:?}");
        if let (Value::String(tail), [b'"', escaped @ .., b'"']) = (&plain, bytes) {
            assert_is_cut_cleanly(tail, escaped);
        }
    }
    for kind in kinds::built_in() {
        if let Some(hook) = streamed.as_ref().and_then(|json| parse::reduce_payload(kind, json)) {
            assert_reads_back(&hook);
            parse::hook(kind, &hook);
        }
    }
}

/// Puts the string at the end of one so long that the cut falls inside it.
fn assert_is_cut_cleanly(tail: &str, escaped: &[u8]) {
    let filler = "x".repeat((64_usize << 10).saturating_sub(escaped.len() / 2));
    let payload = parse_payload(&[b"[\"", filler.as_bytes(), escaped, b"\", 7]"].concat()).unwrap();
    let kept = payload[0].as_str().unwrap().trim_end_matches(['\u{fffd}', sheepdog::model::CUT]);
    assert!(payload[1] == 7 && (filler + tail).starts_with(kept));
}

pub fn headless(output: &[u8]) {
    let exit = Exit { code: Some(1), signal: None };
    for (kind, is_one_document) in kinds::built_in().zip([true, false].into_iter().cycle()) {
        let (passed_on, report) = however_split(|chunk| {
            let mut transcript = HeadlessOutput::new(Headless { kind, is_one_document });
            let mut passed_on = Vec::new();
            for chunk in output.chunks(chunk) {
                passed_on.extend_from_slice(&transcript.take(Channel::Stdout, chunk));
                assert_eq!(transcript.take(Channel::Stderr, chunk), chunk);
            }
            let report = transcript.last_words(RunId("r".into()), exit);
            ([passed_on, transcript.into_document()].concat(), report)
        });
        assert_eq!(passed_on, output);
        assert_reads_back(&report);
        let Report::LastWords { lines, stdout, stderr, .. } = report else { panic!("{report:?}") };
        assert!(lines.is_sorted_by(|earlier, later| earlier.number < later.number));
        lines.iter().for_each(|line| _ = parse::line(kind, &line.event));
        parse::last_words(kind, exit, &stdout, &stderr);
    }
}
