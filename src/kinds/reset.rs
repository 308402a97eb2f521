//! When a usage limit resets, from the words of its message.
//!
//! A time counts only right after a cue such as "resets" or "try again", so that the hours in
//! "5-hour limit" are not taken for one. What is only half understood gives nothing, because a
//! limit with no time is tried at growing intervals, while a wrong time can cost a night.

use std::sync::LazyLock;

use jiff::civil::{Date, Time};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Span, Timestamp, ZonedDateTime};
use regex_lite::{Captures, Regex};

use crate::model::text;
use crate::policy::FailureKind;

/// A time of day or of the week that passed less long ago is the one meant, not the next.
const JUST_PASSED: SignedDuration = SignedDuration::from_mins(30);

/// The same for a date with no year. No limit lasts eleven months.
const JUST_PASSED_DATE: SignedDuration = SignedDuration::from_hours(31 * 24);

const LONGEST_WAIT: SignedDuration = SignedDuration::from_hours(366 * 24);

/// A wait of no more than this is advice on when to retry, and not a limit's reset.
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(1);

const MONTHS: &str = "january february march april may june july august september october november december";
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday";

/// Minutes east of UTC. One that several places share, such as IST, is known only where it is local.
#[rustfmt::skip]
const ABBREVIATIONS: &[(&str, i32)] = &[
    ("Z", 0), ("UTC", 0), ("GMT", 0), ("WET", 0), ("WEST", 60), ("BST", 60), ("CET", 60), ("CEST", 120),
    ("EET", 120), ("EEST", 180), ("MSK", 180), ("SAST", 120), ("SGT", 480), ("HKT", 480), ("JST", 540),
    ("KST", 540), ("AWST", 480), ("ACST", 570), ("ACDT", 630), ("AEST", 600), ("AEDT", 660), ("NZST", 720),
    ("NZDT", 780), ("BRT", -180), ("EST", -300), ("EDT", -240), ("CST", -360), ("CDT", -300), ("MST", -420),
    ("MDT", -360), ("PST", -480), ("PDT", -420), ("AKST", -540), ("AKDT", -480), ("HST", -600),
];

const REGIONS: [(&str, &str, &str); 4] = [
    ("ET", "Eastern", "America/New_York"),
    ("CT", "Central", "America/Chicago"),
    ("MT", "Mountain", "America/Denver"),
    ("PT", "Pacific", "America/Los_Angeles"),
];

macro_rules! patterns {
    ($($name:ident = $pattern:expr;)*) => {
        $(static $name: LazyLock<Regex> = LazyLock::new(|| Regex::new($pattern).expect("a valid pattern"));)*
    };
}

// A line may have wrapped inside a time, so these allow a space where none belongs.
patterns! {
    CUE = r#"(?ix) (?: reached \s? \| | resets? | renews? | refresh(?:es)? | try\ again | retry(?:ing)? | until
        | (?:continu|resum)(?:es?|ing) (?:\ automatically)? | \bavailable (?:\ again)? | regain\ access )
        (?: [\s_"':=~-] | at | on | in | after | about | around | approximately | next | delay | time )*"#;
    OF_A_CONNECTION = r"(?i)(?:conn|(?:connection|stream|socket)(?: was)? )$";
    UNIX = r"^(\d{10})(?:\d{3})?\b";
    BARE_SECONDS = r#"(?i)^(?:seconds["':=\s]+(\d+)|(\d+)\s*(?:$|[,;}"]))"#;
    LENGTH = r"(?ix)^ (?:,?\s?and\s|,?\s)? (\d+(?:\.\d+)?|an?\b) \s? ([a-z]+)";
    DAY = r"(?ix)^ (?:(?P<relative>today|tonight|tomorrow) | (?P<weekday>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*)\.?)? ,?\s?
        (?: (?P<iso>\d{4}-\s?\d\d-\s?\d\d) T?
          | (?: (?:the\s)?(?P<day_first>\d\d?)(?:st|nd|rd|th)?\s(?:of\s)?(?P<month_last>[a-z]{3,})\.?
              | (?P<month>[a-z]{3,})\.?\s(?P<day>\d\d?)(?:st|nd|rd|th)?\b )
            (?:,?\s(?P<year>\d{4})\b)? )?";
    CLOCK = r"(?ix)^ [,\s]* (?:at\s)? (?: (?P<word>noon|midnight)
        | (?P<hour>\d\d?) (?:\s?:\s?(?P<minute>\d\s?\d) (?::(?P<second>\d\d)(?:\.\d+)?)? )?
          (?:\s?(?P<half>[ap])\.?\s?m\b\.?)? )";
    // A dash with a space on both sides is punctuation, not an offset.
    ZONE = r"(?x)^ (?: \s?\(\s?(?P<enclosed>(?:[A-Z]|utc|gmt|[+−-]\d)[^()]*)\)?
        | (?P<bare> (?: \s?(?i:utc|gmt)\s?[+−-]\s? | [+−-]\s? | \s[+−-] ) \d[\d:\s]*
          | \s? (?: [A-Z][a-z]+/\s?[\w/+-]+ | (?:[A-Z]+|utc|gmt)\b | [A-Z][a-z]+(?:\s[A-Z][a-z]+)*\s[Tt]ime\b ) ) )";
    OFFSET = r"(?i)^(?:utc|gmt)?([+−-])(\d\d?)(?::?([0-5]\d))?$";
    // What a narrow pane cut off may have been `pm`, or a zone.
    CUT = r"^\s?\(?[\w/]*…";
    HAS_NO_CLOCK = r"^,?\s?(?:$|[^\w\s,]|or\b)";
}

/// The moment that the message names. It may be in the past.
pub fn time(message: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let message = text::one_line(message);
    let time = CUE.find_iter(&message).find_map(|cue| {
        let (cue, rest) = (cue.as_str().to_lowercase(), &message[cue.end()..]);
        unix_time(rest)
            .or_else(|| now.timestamp().checked_add(length(&cue, rest)?).ok())
            .or_else(|| civil_time(rest, now))
    })?;
    (now.timestamp().duration_until(time) <= LONGEST_WAIT).then_some(time)
}

/// An error that says when it ends is a usage limit, whatever its other words or its codes mean.
pub(super) fn limit_or(otherwise: FailureKind, error: &str) -> FailureKind {
    if is_named(error) { FailureKind::Limit } else { otherwise }
}

/// Whether the message says when something resets, even if [`time`] could not tell which moment that is.
fn is_named(message: &str) -> bool {
    let message = text::one_line(message);
    let mut cues = CUE.find_iter(&message).filter(|cue| !OF_A_CONNECTION.is_match(&message[..cue.start()]));
    cues.any(|cue| {
        let (cue, rest) = (cue.as_str().to_lowercase(), &message[cue.end()..]);
        let (day, after_day) = Day::take(rest);
        match length(&cue, rest) {
            Some(wait) => wait > LONGEST_PAUSE,
            None => {
                unix_time(rest).is_some() || is_day_alone(&day, after_day) || take_clock(after_day).is_some()
            }
        }
    })
}

fn is_day_alone(day: &Option<Day>, after: &str) -> bool {
    matches!(day, Some(Day::Tomorrow | Day::Weekday(_) | Day::Date { .. })) && HAS_NO_CLOCK.is_match(after)
}

fn unix_time(words: &str) -> Option<Timestamp> {
    Timestamp::from_second(UNIX.captures(words)?[1].parse().ok()?).ok()
}

/// `8h44m7s`, `2 days, 3 hours and 5 minutes`, or the bare number of `Retry-After: 20`.
fn length(cue: &str, mut words: &str) -> Option<SignedDuration> {
    if let Some(bare) = BARE_SECONDS.captures(words) {
        let seconds = bare.get(1).or(bare.get(2).filter(|_| cue.starts_with("retry-after")))?;
        return seconds.as_str().parse().ok().map(SignedDuration::from_secs);
    }
    let mut total = None;
    while let Some(part) = LENGTH.captures(words) {
        let unit = match part[2].to_lowercase().as_str() {
            "ms" | "millisecond" | "milliseconds" => 0.001,
            "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
            "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
            "h" | "hr" | "hrs" | "hour" | "hours" => 3600.0,
            "d" | "day" | "days" => 86_400.0,
            "w" | "week" | "weeks" => 604_800.0,
            _ => break,
        };
        *total.get_or_insert(0.0) += part[1].parse().unwrap_or(1.0) * unit;
        words = &words[part[0].len()..];
    }
    SignedDuration::try_from_secs_f64(total.filter(|_| !goes_on(words) && !words.starts_with(" ago"))?).ok()
}

/// Whether more of a number follows what was understood.
fn goes_on(rest: &str) -> bool {
    rest.trim_start_matches([' ', ':']).starts_with(|c: char| c.is_ascii_digit())
}

/// `Jul 15 at 12am (Australia/Melbourne)` or `5pm PST tomorrow`.
fn civil_time(words: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let (day_before, words) = Day::take(words);
    let is_day_alone = is_day_alone(&day_before, words);
    // A day with no time is taken to begin with the reset: too early costs only a request.
    let (time, words) = if is_day_alone { (Time::midnight(), words) } else { take_clock(words)? };
    if CUT.is_match(words) {
        return None;
    }
    let (zone, words) = take_zone(words, now)?;
    let (day_after, words) = Day::take(words.trim_start_matches([',', ' ']).trim_start_matches("on "));
    let (day, zone) = match day_before.or(day_after) {
        Some(day) if zone.is_none() => (day, take_zone(words, now)?.0),
        day => (day.unwrap_or(Day::Any), zone),
    };
    let now = now.with_time_zone(zone.unwrap_or_else(|| now.time_zone().clone()));
    let on = |date: Date| {
        let moments = || now.time_zone().to_ambiguous_timestamp(date.to_datetime(time));
        // When clocks go back a time comes twice, and once the first has passed the second is meant.
        moments().compatible().ok().filter(|first| *first >= now.timestamp()).or(moments().later().ok())
    };
    let next = |dates: &mut dyn Iterator<Item = Date>, grace| {
        dates.filter_map(on).find(|moment| moment.duration_until(now.timestamp()) < grace)
    };
    let mut days = now.date().yesterday().ok()?.series(Span::new().days(1)).take(9);
    match day {
        Day::Any => next(&mut days, JUST_PASSED),
        Day::Weekday(index) => {
            let grace = if is_day_alone { SignedDuration::from_hours(24) } else { JUST_PASSED };
            next(&mut days.filter(|date| date.weekday().to_monday_zero_offset() == index), grace)
        }
        Day::Today => on(now.date()),
        Day::Tomorrow => on(now.date().tomorrow().ok()?),
        Day::Date { year: Some(year), month, day } => on(Date::new(year, month, day).ok()?),
        Day::Date { year: None, month, day } => {
            let years = now.year() - 1..=now.year() + 1;
            next(&mut years.filter_map(|year| Date::new(year, month, day).ok()), JUST_PASSED_DATE)
        }
    }
}

enum Day {
    Any,
    Today,
    Tomorrow,
    /// From 0 for Monday.
    Weekday(i8),
    Date {
        year: Option<i16>,
        month: i8,
        day: i8,
    },
}

impl Day {
    /// The day that the words begin with, if any, and the rest of them.
    fn take(words: &str) -> (Option<Self>, &str) {
        let found = DAY.captures(words).and_then(|found| Some((Self::of(&found)?, found[0].len())));
        found.map_or((None, words), |(day, length)| (Some(day), &words[length..]))
    }

    fn of(found: &Captures) -> Option<Self> {
        let group = |name| found.name(name).map(|it| it.as_str().to_lowercase());
        // `Sept` is September, but `monthly` is not Monday.
        let place = |names: &str, word: String| {
            (0..).zip(names.split(' ')).find(|(_, name)| name.starts_with(&word)).map(|(place, _)| place)
        };
        if let Some(iso) = group("iso") {
            let date: Date = iso.replace(' ', "").parse().ok()?;
            return Some(Self::Date { year: Some(date.year()), month: date.month(), day: date.day() });
        }
        if let Some(month) = group("month").or(group("month_last")) {
            let day = group("day").or(group("day_first"))?.parse().ok()?;
            let year = group("year").and_then(|year| year.parse().ok());
            return Some(Self::Date { year, month: place(MONTHS, month)? + 1, day });
        }
        match group("relative").as_deref() {
            Some("tomorrow") => Some(Self::Tomorrow),
            Some("tonight") => Some(Self::Any),
            Some(_) => Some(Self::Today),
            None => place(WEEKDAYS, group("weekday")?).map(Self::Weekday),
        }
    }
}

fn take_clock(words: &str) -> Option<(Time, &str)> {
    let found = CLOCK.captures(words)?;
    let word = |name| found.name(name).map(|it| it.as_str().to_lowercase());
    let number = |name| word(name).and_then(|digits| digits.replace(' ', "").parse::<i8>().ok());
    let hour = match (word("word").or(word("half")).as_deref(), number("hour")) {
        (Some("noon"), _) => 12,
        (Some("midnight"), _) => 0,
        (Some("a"), Some(hour @ 1..=12)) => hour % 12,
        (Some("p"), Some(hour @ 1..=12)) => hour % 12 + 12,
        (None, Some(hour)) if number("minute").is_some() => hour,
        _ => return None,
    };
    let time = Time::new(hour, number("minute").unwrap_or(0), number("second").unwrap_or(0), 0).ok()?;
    Some((time, &words[found[0].len()..]))
}

/// The zone that the words begin with, if any, and the rest of them. Nothing if it is an unknown one.
fn take_zone<'a>(words: &'a str, now: &ZonedDateTime) -> Option<(Option<TimeZone>, &'a str)> {
    let Some(found) = ZONE.captures(words) else { return Some((None, words)) };
    let name = found.name("enclosed").or(found.name("bare"))?.as_str().replace(' ', "");
    Some((Some(zone(&name, now)?), &words[found[0].len()..]))
}

fn zone(name: &str, now: &ZonedDateTime) -> Option<TimeZone> {
    let fixed = |minutes: i32| Offset::from_seconds(minutes * 60).ok().map(TimeZone::fixed);
    let local = now.time_zone().to_offset_info(now.timestamp());
    let is_region = |(short, long, _): &&(&str, &str, &str)| {
        name == *short || name.strip_prefix(long).is_some_and(|rest| rest.eq_ignore_ascii_case("time"))
    };
    if let Some(offset) = OFFSET.captures(name) {
        let part = |index| offset.get(index).and_then(|it| it.as_str().parse().ok()).unwrap_or(0);
        fixed((part(2) * 60 + part(3)) * if &offset[1] == "+" { 1 } else { -1 })
    } else if local.abbreviation() == name {
        Some(TimeZone::fixed(local.offset()))
    } else if let Some((_, minutes)) =
        ABBREVIATIONS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))
    {
        fixed(*minutes)
    } else {
        TimeZone::get(REGIONS.iter().find(is_region).map_or(name, |region| region.2)).ok()
    }
}
