//! The kernel's answer to `KERN_PROCARGS2`.
//!
//! It is the number of arguments, the program's path, NULs up to a multiple of eight, the arguments,
//! the environment, and then strings for the loader. Each string ends in a NUL.

/// Both are runs of strings that each end in a NUL.
#[derive(Debug, Default, PartialEq)]
pub struct Startup<'a> {
    arguments: &'a [u8],
    /// The loader's strings follow unless padding sets them apart. None of them is named like a marker.
    pub environment: &'a [u8],
}

impl<'a> Startup<'a> {
    /// What is cut short or malformed reads as empty.
    pub fn parse(block: &'a [u8]) -> Self {
        let Some((count, rest)) = block.split_first_chunk() else { return Self::default() };
        let strings = |bytes: &'a [u8]| bytes.split_inclusive(|byte| *byte == 0);
        // By its length, and not by skipping NULs, which would swallow an empty first argument.
        let path = strings(rest).next().map_or(0, <[u8]>::len);
        let rest = rest.get(path.next_multiple_of(8)..).unwrap_or_default();
        let count = u32::from_ne_bytes(*count) as usize;
        let (arguments, rest) = rest.split_at(strings(rest).take(count).map(<[u8]>::len).sum());
        // A program that sets its title blanks what is left of its arguments, so NULs may come first.
        let rest = &rest[rest.iter().take_while(|byte| **byte == 0).count()..];
        let entries = strings(rest).take_while(|entry| entry.len() > 1 && entry.ends_with(&[0]));
        Self { arguments, environment: &rest[..entries.map(<[u8]>::len).sum()] }
    }

    pub fn arguments(&self) -> Vec<String> {
        match String::from_utf8_lossy(self.arguments).trim_end_matches('\0') {
            "" => Vec::new(),
            line => line.split('\0').map(str::to_owned).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn block(count: u32, path: &str, strings: &str) -> Vec<u8> {
        let padding = vec![0; (path.len() + 1).next_multiple_of(8) - path.len()];
        [&count.to_ne_bytes(), path.as_bytes(), &padding, strings.as_bytes()].concat()
    }

    #[test]
    fn arguments_and_variables_are_told_apart_whatever_the_padding() {
        for path in ["/bin/a", "/bin/ab", "/bin/abc"] {
            let block = block(3, path, "env\0A=argument\0two words\0A=1\0B=\0\0\0ptr_munge=\0");
            let found = Startup::parse(&block);
            assert_eq!(found.arguments(), ["env", "A=argument", "two words"]);
            assert_eq!(found.environment, b"A=1\0B=\0");
        }
    }

    #[test]
    fn empty_arguments_do_not_turn_variables_into_arguments() {
        let block = block(3, "/bin/x", "\0\0last\0TOKEN=secret\0");
        assert_eq!(Startup::parse(&block).arguments(), ["", "", "last"]);
    }

    #[test]
    fn a_program_that_has_set_its_title_keeps_its_variables() {
        let block = block(2, "/opt/node", "claude\0\0\0\0\0\0\0\0\0A=1\0");
        let found = Startup::parse(&block);
        assert_eq!((found.arguments(), found.environment), (vec!["claude".to_owned()], &b"A=1\0"[..]));
    }

    #[test]
    fn variables_that_are_kept_back_or_cut_short_are_not_made_up() {
        assert_eq!(Startup::parse(&block(2, "/bin/sleep", "sleep\0inf\0")).environment, b"");
        assert_eq!(Startup::parse(&block(1, "/bin/x", "x\0A=1\0RUN=ab")).environment, b"A=1\0");
        assert_eq!(Startup::parse(&[1, 0]), Startup::default());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_block_gives_whole_entries(count in 0..9u32, rest in prop::collection::vec(0..3u8, 0..40)) {
            let block = [&count.to_ne_bytes()[..], &rest].concat();
            prop_assert!(Startup::parse(&block).environment.last().is_none_or(|end| *end == 0));
        }
    }
}
