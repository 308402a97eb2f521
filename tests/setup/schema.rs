//! The schemas, against the real parsers and an independent validator.

use serde_json::{Map, Value, json};
use sheepdog::config::{Config, DaemonSettings, Layer, Project};
use sheepdog::model::Settings;
use sheepdog::state::home::Home;

use crate::output_of;
use crate::support::Sandbox;

fn properties(sandbox: &Sandbox, file: &str, table: &str) -> Map<String, Value> {
    sandbox.json(&["schema", file])["properties"][table]["properties"].as_object().unwrap().clone()
}

fn parse_config(sandbox: &Sandbox, text: &str) -> anyhow::Result<Config> {
    sandbox.configure(text);
    Config::load(&Home::at(&sandbox.home).unwrap())
}

fn is_parsed(sandbox: &Sandbox, file: &str, text: &str) -> bool {
    match file {
        "config" => parse_config(sandbox, text).is_ok(),
        _ => Project::load(&sandbox.write("sheepdog.toml", text)).is_ok(),
    }
}

/// Each value that a schema suggests.
fn suggestions(schema: &Value) -> Vec<Value> {
    let list = |key: &str| schema[key].as_array().cloned().unwrap_or_default();
    [list("examples"), list("enum"), list("anyOf").iter().flat_map(suggestions).collect()].concat()
}

#[test]
fn every_setting_is_described_with_its_default_and_nothing_else_is() {
    let sandbox = Sandbox::new();
    for file in ["project", "config"] {
        let described = properties(&sandbox, file, "defaults");
        for key in Settings::default().to_table().keys() {
            assert!(described.contains_key(key), "`{key}` is not described");
        }
        for (key, schema) in described {
            assert!(schema["description"].as_str().unwrap().ends_with('.'), "{key}");
            let mut settings = Settings::default();
            settings.set(&key, schema["default"].clone()).unwrap();
            assert_eq!(settings, Settings::default(), "{key}");
            suggestions(&schema).into_iter().for_each(|value| Layer::default().add(&key, value).unwrap());
        }
    }
}

#[test]
fn every_daemon_setting_is_described_with_its_default() {
    let sandbox = Sandbox::new();
    let described = properties(&sandbox, "config", "daemon");
    let fields = format!("{:#?}", DaemonSettings::default());
    let fields = fields.lines().filter_map(|line| line.strip_prefix("    ")?.split_once(':'));
    for (field, _) in fields.filter(|(field, _)| !field.starts_with(' ')) {
        assert!(described.contains_key(field), "`{field}` is not described");
    }
    let lines: String =
        described.iter().map(|(key, schema)| format!("{key} = {}\n", schema["default"])).collect();
    assert_eq!(
        parse_config(&sandbox, &format!("[daemon]\n{lines}")).unwrap().daemon,
        DaemonSettings::default()
    );
}

/// Whole files, of which the schema and the parser must think the same.
const FILES: &[(&str, bool, &str)] = &[
    ("project", true, ""),
    ("project", true, "prefix = 'shop'\n[agents.a]\ncommand = 'make'\nenv = { A = 1, B = 'b' }\nkeep = 'x*'"),
    ("project", true, "[agents.a-1]\ncommand = ['claude']\ndir = '..'\nprompt = 'go'\ntool_timeout = 'off'"),
    ("project", false, "[agents.a]\ndir = '.'"),
    ("project", false, "[agents.a]\ncommand = []"),
    ("project", false, "[agents.'a b']\ncommand = 'make'"),
    ("project", false, "[agents.a]\ncommand = 'make'\ntool_timout = 5"),
    ("project", false, "[defaults]\ncommand = 'make'"),
    ("project", false, "[defaults]\nrestart = 'sometimes'"),
    ("project", false, "[defaults]\ntool_timeout = 0"),
    ("project", false, "[defaults]\ntool_timeout = 'soon'"),
    ("project", false, "[defaults]\nprobe = 'tcp:localhost'"),
    ("project", false, "[defaults]\ndetach_key = 'ctrl-m'"),
    ("project", false, "[daemon]\nlisten = 'off'"),
    ("config", true, "[daemon]\nlisten = '[::1]:7070'\npublic_url = 'https://example.com'\norphan_age = 0"),
    ("config", true, "[slots.build]\ncapacity = 2\nsubagent_types = ['builder']"),
    ("config", true, "[[alerts]]\ndesktop = true\n[[alerts]]\ncommand = 'cat'\non = ['finished']"),
    ("config", true, "[[alerts]]\nwebhook = 'https://example.com/topic'\nformat = 'ntfy'"),
    ("config", true, "[[alerts]]\ncommand = 'cat'\non = 'failed'\ntimeout = '5s'"),
    ("config", false, "[[alerts]]\nwebhook = 'https://example.com'\nformat = 'teams'"),
    ("config", false, "[[alerts]]\ncommand = 'cat'\ndesktop = true"),
    ("config", false, "[[alerts]]\ncommand = 'cat'\non = ['everything']"),
    ("config", false, "[[alerts]]\non = ['failed']"),
    ("config", true, "[fleet]\nservers = ['a:1', 'tls://b']\nhost = 'a'\nunreachable_after = '2m'"),
    ("config", true, "[fleet]\nservers = 'a'\nuser = 'me'\npassword_file = 'p'\nshare_text = true"),
    ("config", false, "[fleet]\nhost = 'a'"),
    ("config", false, "[fleet]\nservers = 'nats://me:secret@a'"),
    ("config", false, "[slots.build]\ncapacity = 0"),
    ("config", false, "[daemon]\nlisten = 'localhost'"),
    ("config", false, "[agents.a]\ncommand = 'make'"),
];

/// Each is tried on every setting.
const VALUES: &str = r#"0;1;2.5;-1;4096;true;false;[];['a'];'';'off';'OFF';'5';'90s';'1h30m';'6 minutes';'PT5M';'4GiB';'2 MB';'always';'keep';'redraw';'exec:true';'ctrl-a';'Ctrl+\';'claude'"#;

fn validate(sandbox: &Sandbox, files: &[(&str, String)]) -> Vec<bool> {
    let script = "
import json, tomllib
from jsonschema import Draft7Validator
schemas, files = json.load(open('cases.json'))
for schema in schemas.values():
    Draft7Validator.check_schema(schema)
print(json.dumps([Draft7Validator(schemas[file]).is_valid(tomllib.loads(text)) for file, text in files]))";
    let schemas =
        json!({"project": sandbox.json(&["schema"]), "config": sandbox.json(&["schema", "config"])});
    sandbox.write("cases.json", json!([schemas, files]).to_string());
    serde_json::from_str(&output_of(sandbox.program("/usr/bin/python3").args(["-c", script]))).unwrap()
}

#[test]
#[ignore = "needs Python's jsonschema: run .ci/system"]
fn an_independent_validator_agrees_with_the_parser() {
    let sandbox = Sandbox::new();
    let files: Vec<_> = FILES.iter().map(|(file, _, text)| (*file, text.to_string())).collect();
    for ((file, is_right, text), is_valid) in FILES.iter().zip(validate(&sandbox, &files)) {
        assert_eq!((is_valid, is_parsed(&sandbox, file, text)), (*is_right, *is_right), "{text}");
    }
}

#[test]
#[ignore = "needs Python's jsonschema: run .ci/system"]
fn no_value_that_the_parser_accepts_is_refused() {
    let (sandbox, mut files) = (Sandbox::new(), Vec::new());
    for table in ["defaults", "daemon"] {
        for key in properties(&sandbox, "config", table).keys() {
            files.extend(VALUES.split(';').map(|value| ("config", format!("[{table}]\n{key} = {value}"))));
        }
    }
    files.retain(|(file, text)| is_parsed(&sandbox, file, text));
    let refused: Vec<_> =
        files.iter().zip(validate(&sandbox, &files)).filter(|(_, is_valid)| !is_valid).collect();
    assert!(files.len() > 200 && refused.is_empty(), "{refused:?}");
}
