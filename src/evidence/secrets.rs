//! Keeps the values of environment variables out of command lines and names.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use crate::model::text::one_line;

/// A shorter value would match by chance.
const SHORTEST: usize = 8;

/// Names, or their beginnings, whose values are words that a command line needs to make sense.
const PLAIN: &[&str] = &[
    "LANG",
    "LC_",
    "LOGNAME",
    "USER",
    "TERM",
    "SHEEPDOG_AGENT",
    "SUDO_COMMAND",
    "npm_lifecycle_",
    "npm_package_",
];
const SENSITIVE: &[&str] = &["KEY", "TOKEN", "SECRET", "PASS", "AUTH", "CREDENTIAL"];

/// Each value and its variable's name, longest first so that one inside another cannot break it up.
#[derive(Default)]
pub struct Secrets(BTreeMap<(Reverse<usize>, String), String>);

impl Secrets {
    pub fn add(&mut self, environment: Vec<(String, String)>) {
        for (name, value) in environment {
            let is_plain = Path::new(&value).has_root() || PLAIN.iter().any(|plain| name.starts_with(plain));
            let is_sensitive = || SENSITIVE.iter().any(|word| name.to_uppercase().contains(word));
            if value.len() >= SHORTEST && (!is_plain || is_sensitive()) {
                self.0.entry((Reverse(value.len()), value)).or_insert(name);
            }
        }
    }

    /// One line of text, with `$NAME` where a variable's value stood.
    pub fn clean(&self, text: &str) -> String {
        let present =
            self.0.iter().filter(|((_, value), _)| value.len() <= text.len() && text.contains(value));
        one_line(
            &present
                .fold(text.to_owned(), |text, ((_, value), name)| text.replace(value, &format!("${name}"))),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_give_way_to_their_names_but_paths_and_short_words_stay() {
        let variables = [
            ("A", "opensesame"),
            ("B", "opensesame-2"),
            ("SHELL", "/bin/bash"),
            ("API_KEY", "/k3y+k3y"),
            ("N", "c"),
        ];
        let mut secrets = Secrets::default();
        secrets.add(variables.map(|(name, value)| (name.into(), value.into())).into());
        assert_eq!(
            secrets.clean("/bin/bash -c\nopensesame-2 opensesame /k3y+k3y"),
            "/bin/bash -c $B $A $API_KEY"
        );
    }
}
