//! When a usage limit resets, from the words of its message.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ZonedDateTime};
use proptest::prelude::*;
use sheepdog::kinds::reset;

/// A Friday.
const NOW: &str = "2026-12-25T05:00[UTC]";

fn reset_at(message: &str, now: &str) -> Option<Timestamp> {
    reset::time(message, &now.parse().unwrap())
}

/// Each message with the minute or second, in UTC, that it names.
#[track_caller]
fn assert_resets(now: &str, cases: &[(&str, &str)]) {
    let wrong = cases.iter().filter_map(|(message, expected)| {
        let (found, expected) = (reset_at(message, now), format!("{expected}Z").parse().unwrap());
        (found != Some(expected)).then(|| format!("{message:?} gave {found:?}, not {expected}"))
    });
    crate::assert_none(wrong);
}

#[track_caller]
fn assert_no_time(messages: &[&str]) {
    crate::assert_none(messages.iter().filter_map(|it| Some(format!("{it:?} gave {}", reset_at(it, NOW)?))));
}

const MESSAGES: &[(&str, &str)] = &[
    ("You've hit your session limit · resets 4:50pm (Asia/Shanghai)", "2026-12-25T08:50"),
    ("You’ve hit your weekly limit · resets Jul 15 at 12am (Australia/Melbourne)", "2027-07-14T14:00"),
    ("5-hour limit reached ∙ resets 5:30am", "2026-12-25T05:30"),
    ("Claude AI usage limit reached|1798178400", "2026-12-25T06:00"),
    ("Usage limit reached · continuing automatically at 7pm · esc or type to cancel", "2026-12-25T19:00"),
    ("You've hit your usage limit. Try again at 3:51 PM.", "2026-12-25T15:51"),
    ("Upgrade to Pro or try again at Jun 11th, 2027 12:27 AM.", "2027-06-11T00:27"),
    ("Usage limit reached for gemini-2.5-pro. Access resets at 10:57 PM GMT-3.", "2026-12-26T01:57"),
    ("You have exhausted your capacity. Your quota will reset after 8h44m7s.", "2026-12-25T13:44:07"),
    ("retrying in 6h16m - attempt #1", "2026-12-25T11:16"),
    ("You will regain access on 2027-01-01 at 00:00 UTC.", "2027-01-01T00:00"),
];

#[test]
fn each_cli_s_own_message_is_read() {
    assert_resets(NOW, MESSAGES);
}

#[test]
fn a_time_of_day_is_the_next_one_unless_it_has_only_just_passed() {
    assert_resets(
        NOW,
        &[
            ("resets 5am", "2026-12-25T05:00"),
            ("resets 4:45am", "2026-12-25T04:45"),
            ("resets 4am", "2026-12-26T04:00"),
            ("resets 12am", "2026-12-26T00:00"),
            ("resets 12:30 p.m.", "2026-12-25T12:30"),
            ("Resets at 17:05:30", "2026-12-25T17:05:30"),
            ("resets at noon", "2026-12-25T12:00"),
            ("resets at midnight", "2026-12-26T00:00"),
            ("try again at 3:51\u{202f}PM", "2026-12-25T15:51"),
        ],
    );
    assert_resets("2027-01-01T00:10[UTC]", &[("resets 11:55pm", "2026-12-31T23:55")]);
}

#[test]
fn a_date_is_read_with_or_without_its_year_and_with_any_ordinal() {
    assert_resets(
        NOW,
        &[
            ("resets Dec 31, 9am", "2026-12-31T09:00"),
            ("resets Jan 1st at 9am", "2027-01-01T09:00"),
            ("resets January 2nd, 2027, 9:15 PM", "2027-01-02T21:15"),
            ("resets on the 3rd of January at 09:00", "2027-01-03T09:00"),
            ("resets 22 Sept. 2027 09:00", "2027-09-22T09:00"),
            ("resets at 9am on Jan 4", "2027-01-04T09:00"),
            ("resets 2026-12-27T09:00:00.250Z", "2026-12-27T09:00"),
            ("Retry-After: Sun, 27 Dec 2026 07:28:00 GMT", "2026-12-27T07:28"),
            ("resets Dec 24 at 9am", "2026-12-24T09:00"),
        ],
    );
    assert_resets("2027-01-01T05:00[UTC]", &[("resets Dec 31 at 11pm", "2026-12-31T23:00")]);
    assert_resets("2027-12-25T05:00[UTC]", &[("resets Feb 29 at 9am", "2028-02-29T09:00")]);
}

#[test]
fn a_weekday_is_the_next_one() {
    assert_resets(
        NOW,
        &[
            ("resets Mon 9am", "2026-12-28T09:00"),
            ("resets on Thurs. at 17:00", "2026-12-31T17:00"),
            ("resets Friday at 9am", "2026-12-25T09:00"),
            ("resets Friday at 1am", "2027-01-01T01:00"),
            ("resets 9am Tuesday", "2026-12-29T09:00"),
            ("resets tomorrow at 9am", "2026-12-26T09:00"),
            ("resets 5pm PST tomorrow", "2026-12-26T01:00"),
            ("resets tonight at 1am", "2026-12-26T01:00"),
        ],
    );
}

#[test]
fn a_day_with_no_time_is_tried_as_it_begins() {
    assert_resets(
        NOW,
        &[
            ("resets Jan 3", "2027-01-03T00:00"),
            ("resets Jan 3 (Asia/Tokyo)", "2027-01-02T15:00"),
            ("Your limit resets on Monday.", "2026-12-28T00:00"),
            ("resets Friday · /upgrade", "2026-12-25T00:00"),
            ("Try again tomorrow.", "2026-12-26T00:00"),
        ],
    );
}

#[test]
fn a_zone_is_read_by_name_abbreviation_or_offset() {
    assert_resets(
        "2026-12-25T14:00[Asia/Tokyo]",
        &[
            ("resets 5pm", "2026-12-25T08:00"),
            ("resets 5pm (UTC)", "2026-12-25T17:00"),
            ("resets 5pm utc", "2026-12-25T17:00"),
            ("resets 5pm (America/Argentina/Buenos_Aires)", "2026-12-25T20:00"),
            ("resets 5pm (America/Port-au-Prince)", "2026-12-25T22:00"),
            ("resets 5pm Europe/Berlin", "2026-12-25T16:00"),
            ("resets 5pm (Asia/Calcutta)", "2026-12-25T11:30"),
            ("resets 5pm CET", "2026-12-25T16:00"),
            ("resets 5pm PT", "2026-12-26T01:00"),
            ("resets 5pm Eastern Time", "2026-12-25T22:00"),
            ("resets 5pm GMT+5:45", "2026-12-25T11:15"),
            ("resets 5pm (UTC−03:30)", "2026-12-25T20:30"),
            ("resets 17:00 -0800", "2026-12-26T01:00"),
            ("resets 17:00 (+02:00)", "2026-12-25T15:00"),
            ("resets 2026-12-26T17:00:00+02:00", "2026-12-26T15:00"),
            ("resets 5pm - 3 prompts are queued", "2026-12-25T08:00"),
        ],
    );
}

#[test]
fn an_abbreviation_that_places_share_is_the_local_one() {
    assert_resets("2026-12-25T13:00[Asia/Shanghai]", &[("resets 5pm CST", "2026-12-25T09:00")]);
    assert_resets("2026-12-25T10:30[Asia/Kolkata]", &[("resets 5pm IST", "2026-12-25T11:30")]);
    assert_no_time(&["resets 5pm IST"]);
}

#[test]
fn a_change_of_the_clocks_is_allowed_for() {
    // At 2:00 they go on to 3:00.
    assert_resets(
        "2027-03-13T22:00[America/New_York]",
        &[
            ("resets 9am", "2027-03-14T13:00"),
            ("resets 2:30am", "2027-03-14T07:30"),
            ("resets in 11 hours", "2027-03-14T14:00"),
            ("resets 9am EST", "2027-03-14T14:00"),
        ],
    );
    // At 2:00 they go back to 1:00.
    assert_resets("2026-11-01T01:10-04:00[America/New_York]", &[("resets 1:30am", "2026-11-01T05:30")]);
    assert_resets("2026-11-01T01:10-05:00[America/New_York]", &[("resets 1:30am", "2026-11-01T06:30")]);
    assert_resets("2026-10-31T22:00[UTC]", &[("resets 9am (America/New_York)", "2026-11-01T14:00")]);
}

#[test]
fn a_length_of_time_counts_from_now() {
    assert_resets(
        NOW,
        &[
            ("try again in 20s", "2026-12-25T05:00:20"),
            ("Please try again in 1.5 hours.", "2026-12-25T06:30"),
            ("try again in about an hour", "2026-12-25T06:00"),
            ("try again in 2 days, 3 hours and 5 minutes", "2026-12-27T08:05"),
            ("resets in 4 hr 12 min", "2026-12-25T09:12"),
            ("retrying in ~1 week", "2027-01-01T05:00"),
            ("retry in 1500ms", "2026-12-25T05:00:01.5"),
            ("Retry-After: 90", "2026-12-25T05:01:30"),
            (r#"{"retryDelay": "34s"}"#, "2026-12-25T05:00:34"),
            (r#"{"resets_in_seconds":3600}"#, "2026-12-25T06:00"),
            (r#"{"resets_at":1798178400000}"#, "2026-12-25T06:00"),
        ],
    );
}

#[test]
fn a_message_may_wrap_at_any_space_and_inside_its_time() {
    for (message, expected) in MESSAGES {
        for (at, _) in message.match_indices(' ') {
            assert_resets(NOW, &[(&format!("{}\r\n     {}", &message[..at], &message[at + 1..]), expected)]);
        }
    }
    assert_resets(
        NOW,
        &[
            ("resets 4:\n50pm (Asia/\nShanghai)", "2026-12-25T08:50"),
            ("resets 4:5\n0p\nm (Asia/Shang\nhai)", "2026-12-25T08:50"),
            ("resets at 10:57 PM GMT-\n3.", "2026-12-26T01:57"),
            ("resets 2026-\n12-27T09:00-\n05:00", "2026-12-27T14:00"),
            ("reset after 8h\n44m7s", "2026-12-25T13:44:07"),
        ],
    );
}

#[test]
fn words_that_name_no_time_give_none() {
    assert_no_time(&[
        "",
        "5-hour limit reached",
        "You've hit your usage limit. Try again later.",
        "Try again in a moment, or in a few minutes",
        "At 5pm you had used 3 hours",
        "resets monthly at 5pm",
        "resets next month",
        "resets 3 marks at 5pm",
        "connection reset 5 minutes ago",
        "unavailable at 5pm",
        "retry 3",
    ]);
}

#[test]
fn a_time_that_is_impossible_or_only_half_understood_gives_none() {
    assert_no_time(&[
        "resets 25:00",
        "resets 13pm",
        "resets 5:75pm",
        "resets at 5",
        "resets Feb 30 at 5pm",
        "resets Jan 3 at 25:00",
        "resets Jan 3 in the evening",
        "resets 2027-13-01 09:00",
        "resets 5pm (Mars/Olympus)",
        "resets 5pm XYZT",
        "resets 5pm GMT+99",
        "resets 5pm GMT+5:99",
        "resets 5pm (Asia/Shan…",
        "resets 5pm (…",
        "continuing automatically at 6:32…",
        "continuing automatically at 6:32p…",
        "reset after 8h4\n4m7s",
        "try again in 2 days 1 fortnight",
        "try again in 400 days",
        "try again in 99999999999999999999999 hours",
        "resets Jan 1, 9999 9am",
        "limit reached|9999999999",
    ]);
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn a_time_that_jiff_writes_in_any_zone_is_read_back(
        now in 1_767_225_600_i64..1_893_456_000,
        minutes in 1_i64..300 * 24 * 60,
        zone in prop::sample::select(&["UTC", "America/St_Johns", "Asia/Kathmandu", "Australia/Lord_Howe"]),
        format in prop::sample::select(&[
            "%b %-d at %-I:%M%P (%Q)", "%A, %B %-d, %Y %-I:%M %p GMT%:z", "%-d %b %H:%M %z", "%FT%T%:z",
        ]),
    ) {
        let now = Timestamp::from_second(now / 60 * 60).unwrap();
        let reset = now + SignedDuration::from_mins(minutes);
        let shown = reset.to_zoned_datetime(TimeZone::get(zone).unwrap());
        let is_ambiguous = shown.time_zone().to_ambiguous_timestamp(shown.datetime()).is_ambiguous();
        prop_assume!(!is_ambiguous);
        let message = format!("resets {}", shown.strftime(format));
        prop_assert_eq!(reset::time(&message, &ZonedDateTime::new(now, TimeZone::UTC)), Some(reset), "{}", message);
    }

    #[test]
    fn no_jumble_of_words_gives_a_wait_of_over_a_year(
        words in r"resets( ?(at|in|Mon|Feb|29th|[0-9]{1,12}|:|-|\+|pm|h|weeks|GMT|\(|Asia/|é|…|\.|T)){0,10}",
    ) {
        let latest: Timestamp = "2027-12-26T05:00Z".parse().unwrap();
        prop_assert!(reset_at(&words, NOW).is_none_or(|time| time <= latest));
    }
}
