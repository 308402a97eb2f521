//! The makes of CLI, which differ in what they tell, and the settings that they are run with.

use std::time::Duration;

use sheepdog::model::{Cap, Kind, NewTask, Probe, Settings, Spec};
use sheepdog::policy::Traits;

use crate::world::World;

pub const MAX_MEMORY: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Make {
    Claude,
    /// Claude Code with its hooks switched off.
    Bare,
    /// `claude -p`, printing JSON lines.
    Headless,
    /// No hook tells of an error.
    Codex,
    /// No status reports, no hook for an interrupt, and an error sounds like success.
    Gemini,
    /// Any other program, with a probe.
    Service,
}

impl Make {
    pub fn draw(world: &mut World) -> Self {
        use Make::*;
        world.pick(&[Claude, Claude, Claude, Bare, Headless, Headless, Codex, Codex, Gemini, Gemini, Service])
    }

    pub fn has_screen(self) -> bool {
        !matches!(self, Self::Headless | Self::Service)
    }

    pub fn has_hooks(self) -> bool {
        !matches!(self, Self::Bare | Self::Service)
    }

    pub fn reports_status(self) -> bool {
        matches!(self, Self::Claude | Self::Bare | Self::Codex)
    }

    pub fn kind(self) -> Kind {
        match self {
            Self::Claude | Self::Bare | Self::Headless => Kind::named("claude"),
            Self::Codex => Kind::named("codex"),
            Self::Gemini => Kind::named("gemini"),
            Self::Service => Kind::Generic,
        }
    }

    pub fn traits(self, spec: &Spec) -> Traits {
        let is_gemini = self == Self::Gemini;
        Traits {
            resumes_unseen: false,
            saves_nothing: false,
            streams_input: false,
            converses: self != Self::Service,
            headless: self == Self::Headless,
            has_prompt: spec.prompt.is_some(),
            picks_conversation: self == Self::Codex,
            picks_new_ids: self == Self::Codex,
            capped: false,
            expects_hooks: self.has_hooks(),
            cap: Cap::default(),
            has_transcript: self != Self::Service,
            forgets_prompt: is_gemini,
            prompts_itself: is_gemini,
            resumes_unprompted: is_gemini,
            starts_unprompted: false,
            warm_up: Duration::from_secs(if is_gemini { 4 } else { 0 }),
            fails_silently: is_gemini || self == Self::Codex,
        }
    }

    /// The deadlines are the defaults, since those are what the agents are healthy by.
    pub fn spec(self, index: usize, world: &mut World) -> Spec {
        let tasks = if self != Self::Service && world.one_in(4) { 1 + world.below(6) } else { 0 };
        let task = |number| NewTask { prompt: format!("task {number}"), done_when: Some("check".into()) };
        let has_prompt = self == Self::Headless || (self.has_screen() && !world.one_in(4));
        let settings = Settings {
            kind: self.kind(),
            terminal: self.has_screen(),
            recover: !world.one_in(16),
            max_memory: Some(MAX_MEMORY),
            probe: match self {
                Self::Headless => Probe::Off,
                Self::Service => Probe::Exec("true".into()),
                _ => Probe::Redraw,
            },
            // A spinner has to be shown this often, which is most of what a seed costs.
            probe_interval: Duration::from_secs(world.pick(&[10, 60, 120, 300, 300])),
            ..Settings::default()
        };
        Spec {
            name: format!("a{index}").parse().unwrap(),
            command: vec![self.kind().to_string()],
            dir: "/".into(),
            prompt: (has_prompt && tasks == 0).then(|| "the task".into()),
            settings,
            tasks: (0..tasks).map(task).collect(),
            file: None,
            env_digest: 0,
            foreground: None,
            owner: None,
            watched: false,
            unnamed: false,
        }
    }
}
