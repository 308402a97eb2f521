fn main() -> anyhow::Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["dumper"] => sheepdog::evidence::dumper(),
        ["dump", "--pid", pid, "--out", out, "--json"] => {
            let process = sheepdog::sys::process::Process::of(pid.parse()?).map(|found| found.identity);
            let (reason, why) = ("requested".into(), "a person asked for it".into());
            let request = sheepdog::evidence::Request {
                process,
                reason,
                why,
                dump: true,
                into: out.into(),
                ..Default::default()
            };
            println!("{}", serde_json::to_string(&sheepdog::evidence::capture(&request)?)?);
            Ok(())
        }
        _ => anyhow::bail!("usage: sheepdog dump --pid PID --out DIR --json"),
    }
}
