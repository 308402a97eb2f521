//! `[[alerts]]` in `config.toml`. Nothing is sent from here.

use sheepdog::config::Config;
use sheepdog::state::home::Home;

use crate::support::Sandbox;

fn load(config: &str) -> Result<Config, String> {
    let sandbox = Sandbox::with_config(config);
    Config::load(&Home::at(&sandbox.home).unwrap()).map_err(|error| format!("{error:#}"))
}

#[test]
fn a_mistake_names_its_line_and_quotes_no_address() {
    for (table, complaint) in [
        ("on = ['failed']", "line 4: an [[alerts]] table takes exactly one of"),
        ("desktop = true\ncommand = 'x'", "line 4: an [[alerts]] table takes exactly one of"),
        (
            "webhok = 'https://h.example/SECRET'",
            "line 5: unknown key `webhok`; the nearest known key is `webhook`",
        ),
        ("webhook = 'h.example/SECRET'", "line 5: `webhook` must be an address"),
        ("webhook = 'https://h.example/SECRET", "line 5: "),
        ("desktop = 'https://h.example/SECRET'", "line 5: `desktop` must be true or false"),
        ("command = ['curl', 'SECRET']", "line 5: `command` must be a string"),
        (
            "webhook = 'https://h.example/SECRET'\nformat = 'teams'",
            "line 6: `format`: expected one of json, slack",
        ),
        ("command = 'x'\nformat = 'slack'", "line 6: `format` is for a `webhook`"),
        ("desktop = true\non = [\n'failed',\n'done',\n]", "line 8: `on`: expected one of needs_you, failed"),
        ("desktop = true\ntimeout = 0", "line 6: `timeout` must be a length of time"),
    ] {
        let error = load(&format!("[[alerts]]\ncommand = 'true'\n\n[[alerts]]\n{table}\n")).unwrap_err();
        assert!(error.contains(&format!("config.toml, {complaint}")) && !error.contains("SECRET"), "{error}");
    }
    assert!(load("\n[alerts]\ndesktop = true").unwrap_err().contains("line 2: write [[alerts]]"));
    assert!(
        load(&"[[alerts]]\ndesktop = true\n".repeat(33))
            .unwrap_err()
            .contains("line 65: there may be at most 32")
    );
}

#[test]
fn a_file_with_a_byte_order_mark_and_crlf_is_read_and_a_desktop_can_be_switched_off() {
    let config = load("\u{feff}[[alerts]]\r\ndesktop = false\r\n[[alerts]]\r\ncommand = 'x'\r\n").unwrap();
    assert_eq!(config.alerts.iter().map(|it| it.name()).collect::<Vec<_>>(), ["#2 command"]);
}

#[test]
fn the_manuals_example_is_valid() {
    let manual = include_str!("../../docs/guide/alerts.md");
    let example = manual.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    assert_eq!(load(example).unwrap().alerts.len(), 3);
}
