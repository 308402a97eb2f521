//! A stand-in for an agent CLI.

pub fn run(_arguments: &[String]) -> anyhow::Result<u8> {
    anyhow::bail!("there is no stand-in")
}
