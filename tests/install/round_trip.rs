//! Install and remove over settings in many layouts.

use fastrand::Rng;
use jsonc_parser::{JsonValue, ParseOptions};

use crate::user::User;

const SEEDS: u64 = 200;

/// Writes settings with random space, and perhaps comments and trailing commas, between all tokens.
struct Writer {
    rng: Rng,
    is_plain: bool,
}

impl Writer {
    fn gap(&mut self) -> String {
        let gaps =
            ["", "", " ", "\n", "\n  ", "\n\t", "\r\n    ", "\n\n", "/* , é */", " // ], \n", "//\r\n"];
        let gaps = &gaps[..if self.is_plain { 8 } else { gaps.len() }];
        (0..self.rng.usize(..3)).map(|_| gaps[self.rng.usize(..gaps.len())]).collect()
    }

    fn join(&mut self, [open, close]: [char; 2], mut items: Vec<String>) -> String {
        self.rng.shuffle(&mut items);
        let items: Vec<_> = items.iter().map(|item| format!("{}{item}{}", self.gap(), self.gap())).collect();
        let comma = if !self.is_plain && !items.is_empty() && self.rng.bool() { "," } else { "" };
        format!("{open}{}{comma}{}{close}", items.join(","), self.gap())
    }

    fn object(&mut self, keys: &[&str], value: fn(&mut Self, &str) -> String) -> String {
        let mut items = Vec::new();
        for key in keys {
            if self.rng.bool() {
                items.push(format!("\"{key}\"{}:{}{}", self.gap(), self.gap(), value(self, key)));
            }
        }
        self.join(['{', '}'], items)
    }

    fn groups(&mut self, _: &str) -> String {
        let groups = [r#"{"hooks": []}"#, r#"{"hooks": [{"type": "command", "command": "say // \u00e9"}]}"#];
        let groups = groups.into_iter().filter(|_| self.rng.bool()).map(String::from).collect();
        self.join(['[', ']'], groups)
    }

    fn settings(&mut self) -> String {
        let root = self.object(&["hooks", "model"], |writer, key| match key {
            "hooks" => writer.object(&["Stop", "SessionStart", "Setup"], Self::groups),
            _ => "1.50".into(),
        });
        let root = if self.rng.u8(..12) == 0 { "" } else { &root };
        let mark = if self.rng.u8(..5) == 0 { "\u{feff}" } else { "" };
        format!("{mark}{}{root}{}", self.gap(), self.gap())
    }
}

fn is_part_of(part: &str, whole: &str) -> bool {
    let mut whole = whole.chars();
    part.chars().all(|wanted| whole.any(|found| found == wanted))
}

/// For how many events the last group is sheepdog's.
fn registered(text: &str) -> usize {
    let parsed = jsonc_parser::parse_to_value(text, &ParseOptions::default()).unwrap();
    let Some(JsonValue::Object(mut root)) = parsed else { panic!("no settings in {text:?}") };
    let is_ours = |(_, groups): &(_, JsonValue)| match groups {
        JsonValue::Array(groups) => format!("{:?}", groups.iter().last()).contains("added by sheepdog"),
        _ => false,
    };
    root.take_object("hooks").unwrap().into_iter().filter(is_ours).count()
}

#[test]
fn install_only_adds_and_adds_once_and_remove_restores_every_byte() {
    let user = User::new();
    for seed in 0..SEEDS {
        let mut writer = Writer { rng: Rng::with_seed(seed), is_plain: seed % 2 == 0 };
        let before = writer.settings();
        user.write(&before);
        assert_eq!(user.ok("install"), "installed", "seed {seed}: {before:?}");
        let installed = user.text();
        assert!(is_part_of(&before, &installed), "seed {seed}: {before:?}");
        let bare = installed.trim_start_matches('\u{feff}');
        assert_eq!(registered(bare), 16, "seed {seed}: {before:?}");
        assert!(!writer.is_plain || bare.parse::<serde_json::Value>().is_ok(), "seed {seed}: {before:?}");
        user.ok("install");
        assert_eq!(user.text(), installed, "seed {seed}");
        user.ok("remove");
        assert_eq!(user.text(), before, "seed {seed}");
    }
}
