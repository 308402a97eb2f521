//! How each supervisor is asked for the same thing, in its own cheapest way and at its default settings.

use std::fs;
use std::ops::Range;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Result, bail};
use serde_json::json;

use crate::meter;
use crate::scene::{Scene, until};

/// Has it supervise `child` under the names `c0`, `c1` and so on. Only sheepdog and tmux can be asked twice.
pub fn start(contender: &str, scene: &Scene, child: &Path, numbers: Range<usize>) -> Result<()> {
    let names = numbers.map(|number| format!("c{number}"));
    let each = |line: &dyn Fn(String) -> String| names.clone().map(line).collect::<String>();
    match product(contender) {
        "sheepdog" => {
            fs::write("sheepdog.toml", each(&|name| format!("[agents.{name}]\ncommand = [{child:?}]\n")))?;
            scene.run("sheepdog up").map(drop)
        }
        "tmux" => {
            // The size of a sheepdog terminal that nobody is attached to.
            fs::write(
                "sessions",
                each(&|name| format!("new-session -d -x 120 -y 40 -s {name} {child:?}\n")),
            )?;
            scene.run("tmux -S socket -f /dev/null start-server ; source-file sessions").map(drop)
        }
        "pm2" => {
            let apps: Vec<_> =
                names.map(|name| json!({"name": name, "script": child, "interpreter": "none"})).collect();
            fs::write("apps.json", json!({"apps": apps}).to_string())?;
            scene.run("pm2 start apps.json").map(drop)
        }
        "supervisord" => {
            let programs = each(&|name| format!("[program:{name}]\ncommand={}\n", child.display()));
            fs::write("supervisord.conf", SUPERVISORD.to_owned() + &programs)?;
            scene.run("supervisord -c supervisord.conf").map(drop)
        }
        scanner @ ("runit" | "s6") => {
            for name in names {
                fs::create_dir_all(format!("services/{name}"))?;
                symlink(child, format!("services/{name}/run"))?;
            }
            scene.leave_running(if scanner == "s6" {
                "s6-svscan -c 2000 services"
            } else {
                "runsvdir services"
            })
        }
        other => bail!("`{other}` is no supervisor"),
    }
}

const SUPERVISORD: &str = "[supervisord]
childlogdir=.
minfds=8192
[unix_http_server]
file=/proc/1/cwd/socket
[supervisorctl]
serverurl=unix:///proc/1/cwd/socket
[rpcinterface:supervisor]
supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface
";

/// The command line that shows how its children stand. s6 has none.
pub fn listing(contender: &str, children: usize) -> Option<String> {
    Some(match product(contender) {
        "sheepdog" => "sheepdog ls".into(),
        "tmux" => "tmux -S socket ls".into(),
        "pm2" => "pm2 ls".into(),
        "supervisord" => "supervisorctl -c supervisord.conf status".into(),
        "runit" => {
            (0..children).fold("sv status".into(), |line, number| format!("{line} ./services/c{number}"))
        }
        _ => return None,
    })
}

/// Waits until that many children have got as far as their `sleep`.
pub fn await_sleepers(count: usize) -> Result<()> {
    until("the children", || {
        meter::everything().iter().filter(|found| found.name == "sleep").count() >= count
    })
}

/// A contender's name is its product, and perhaps a size: `sheepdog/100`.
pub fn product(contender: &str) -> &str {
    contender.split('/').next().unwrap_or_default()
}

pub fn size(contender: &str) -> Option<usize> {
    contender.split_once('/')?.1.parse().ok()
}
