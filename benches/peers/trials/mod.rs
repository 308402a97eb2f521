//! The trials. Each is played by every contender in its own namespaces, a turn at a time.

mod agent;
mod children;
mod events;
mod terminal;

use anyhow::Result;

use crate::scene::Scene;

pub struct Trial {
    pub name: &'static str,
    pub contenders: &'static [&'static str],
    pub play: fn(&str, &Scene) -> Result<()>,
}

pub const TRIALS: [Trial; 9] = [
    Trial { name: "claude", contenders: &["sheepdog", "claude"], play: agent::turn_with_tools },
    Trial { name: "hook", contenders: &["sheepdog", "curl", "true"], play: events::hook },
    Trial {
        name: "restart",
        contenders: &["sheepdog", "runit", "pm2", "s6", "supervisord"],
        play: children::restart,
    },
    Trial { name: "output", contenders: &["sheepdog", "tmux"], play: terminal::output },
    Trial { name: "memory", contenders: &["sheepdog", "tmux"], play: terminal::memory },
    Trial { name: "typing", contenders: &["sheepdog", "tmux"], play: terminal::typing },
    Trial {
        name: "fleet",
        contenders: &["sheepdog", "sheepdog/100", "tmux", "runit", "pm2", "s6", "supervisord"],
        play: children::fleet,
    },
    Trial { name: "store", contenders: &["sheepdog", "sheepdog/100000"], play: events::store },
    Trial { name: "replay", contenders: &["sheepdog"], play: events::replay },
];
