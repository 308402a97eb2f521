//! Text that is meant for people: screens, and the times at which limits reset.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ZonedDateTime};
use sheepdog::kinds;
use sheepdog::model::{Screen, text};
use sheepdog::policy::Scene;

pub fn screen(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let screen = Screen::from_styled_text(&text);
    // As a terminal's own copy would have it: with CRLF, and with the empty rows at the bottom.
    let copied = Screen::from_styled_text(&(text.replace('\n', "\r\n") + "\r\n \r\n\r\n"));
    for kind in sheepdog::kinds::built_in() {
        let reading = kinds::read(kind, &screen);
        assert_eq!(kinds::read(kind, &copied), reading, "{kind}");
        assert_eq!(reading.scene == Scene::Dialog, reading.dialog.is_some(), "{kind}");
        assert!(reading.dialog.is_none() || reading.input.is_none(), "{kind} may type into a dialog");
        // The keeper compares these with its screen before it writes.
        let precondition =
            reading.input.iter().map(|it| &it.rows).chain(reading.dialog.iter().map(|it| &it.rows));
        for (place, row) in precondition.flatten() {
            assert_eq!(screen.rows.get(*place), Some(row), "{kind}");
        }
        if let Some(dialog) = reading.dialog {
            let mut places = dialog.selected.into_iter().chain(dialog.way_on);
            assert!(places.all(|place| place < dialog.options.len()), "{kind}: {dialog:?}");
        }
    }
}

pub fn reset(bytes: &[u8]) {
    let message = String::from_utf8_lossy(bytes);
    // Clocks go back in the coming night.
    let now: Timestamp = "2026-10-31T22:30:00Z".parse().unwrap();
    let zone = TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap();
    let read = |message: &str| kinds::reset::time(message, &ZonedDateTime::new(now, zone.clone()));

    let time = read(&message);
    assert!(time.is_none_or(|time| now.duration_until(time).as_hours() <= 366 * 24), "{time:?}");
    assert_eq!(read(&message.replace(' ', "\r\n    ")), time, "wrapping changes it");

    // The bytes also pick a moment in the next 300 days, which is spelled as the CLIs do.
    let minutes = (text::digest(bytes) % (300 * 24 * 60)) as i64;
    let moment = now + SignedDuration::from_mins(minutes);
    let spellings = [
        format!("try again in {}h {}m", minutes / 60, minutes % 60),
        format!("limit reached|{}", moment.as_second()),
        format!("resets at {moment}"),
        moment.strftime("resets %b %-d at %-I:%M%P (UTC)").to_string(),
        moment.strftime("try again at %B %-d, %Y %H:%M GMT").to_string(),
    ];
    let spelling = &spellings[bytes.len() % spellings.len()];
    assert_eq!(read(spelling), Some(moment), "{spelling}");
}
