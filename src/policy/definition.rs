//! What a person has asked to be run, and what its kind makes of that.

use std::time::Duration;

use super::record::stored_as;
use crate::model::{Cap, Manner, Settings, Spec, text};

/// What an agent's kind makes of its command line.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Traits {
    /// The program has turns and conversations, which a `generic` one has not.
    pub converses: bool,
    /// The program's turns cannot be followed, but its kind says how to resume its conversation.
    pub resumes_unseen: bool,
    /// The CLI does one task and exits with the result.
    pub headless: bool,
    pub has_prompt: bool,
    /// The CLI or the user's flags pick the conversation, so sheepdog has to learn its id.
    pub picks_conversation: bool,
    /// The CLI picks the id even of a conversation that sheepdog begins without the user's flags.
    pub picks_new_ids: bool,
    /// The user's flags or settings cap turns or spending, and a resume would grant the allowance again.
    pub capped: bool,
    /// That cap, as far as it is understood.
    pub cap: Cap,
    /// sheepdog can read the CLI's transcript.
    pub has_transcript: bool,
    /// Each launch is given hooks, and no flag of the user's turns them off.
    pub expects_hooks: bool,
    /// The user's flags keep the CLI from saving its conversation.
    pub saves_nothing: bool,
    /// The CLI takes prompt after prompt from stdin, and none from its command line.
    pub streams_input: bool,
    /// The CLI drops the whole turn if it is interrupted in a request. A headless run does so at TERM.
    pub forgets_prompt: bool,
    /// The CLI reports the words with which a Stop hook sends it on as a prompt.
    pub prompts_itself: bool,
    /// The CLI loses its history if it is resumed with a prompt, so that prompt has to be typed.
    pub resumes_unprompted: bool,
    /// The CLI's command line has no place for a prompt, so every first prompt has to be typed.
    pub starts_unprompted: bool,
    /// The CLI shows its input box this long before it reads keys properly.
    pub warm_up: Duration,
    /// No hook says that a turn has failed, so the screen has to.
    pub fails_silently: bool,
}

stored_as!(struct Traits => Traits {
    converses, resumes_unseen, headless, has_prompt, picks_conversation, picks_new_ids, capped, cap,
    has_transcript, expects_hooks, saves_nothing, streams_input, forgets_prompt, prompts_itself, resumes_unprompted,
    warm_up, fails_silently, starts_unprompted,
});

/// How the program works. An agent in any mode may also be watched, that is, not started by sheepdog.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// Any program. It has no turns and no conversation.
    Generic,
    /// A CLI that waits for prompts at an input box.
    Interactive,
    /// A CLI that does one task and exits.
    Headless,
}

#[derive(Clone, Debug)]
pub struct Definition {
    spec: Spec,
    traits: Traits,
    /// The prompt in the command line, which only the kind can find.
    own_prompt: Option<String>,
    /// A new definition that waits until a person next starts the agent.
    next: Option<Box<(Spec, Traits)>>,
    /// The same agent with its `fallback` for a command.
    fallback: Option<Box<(Spec, Traits)>>,
    /// While that command is the one in use: the first.
    relieved: Option<Box<(Spec, Traits)>>,
}

stored_as!(struct Definition => Definition { spec, traits, own_prompt, next, fallback, relieved });

/// How a new definition differs from the one that it has replaced.
#[derive(Clone, Copy, Default)]
pub struct DefinitionChanges {
    /// The directory, the prompt or the CLI.
    pub task: bool,
    pub command: bool,
    /// The process or the terminal that the agent belongs to.
    pub owner: bool,
}

impl Definition {
    pub fn new(spec: Spec, traits: Traits) -> Self {
        Self { spec, traits, own_prompt: None, next: None, fallback: None, relieved: None }
    }

    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    pub fn next_spec(&self) -> Option<&Spec> {
        self.next.as_deref().map(|(spec, _)| spec)
    }

    /// As a person has defined it, whichever command is in use.
    pub fn first_spec(&self) -> &Spec {
        self.relieved.as_deref().map_or(&self.spec, |(spec, _)| spec)
    }

    pub fn fallback_spec(&self) -> Option<&Spec> {
        self.fallback.as_deref().map(|(spec, _)| spec)
    }

    pub fn is_on_fallback(&self) -> bool {
        self.relieved.is_some()
    }

    pub fn set_fallback(&mut self, fallback: Option<(Spec, Traits)>) {
        self.fallback = fallback.map(Box::new);
    }

    /// Puts the fallback in use, or the one given. All but its command and its way of running is the first's.
    pub fn use_fallback(&mut self, given: Option<(Spec, Traits)>) {
        let Some((other, traits)) = given.or_else(|| self.fallback.as_deref().cloned()) else { return };
        let Settings { kind, terminal, probe, .. } = other.settings;
        let settings = Settings { kind, terminal, probe, ..self.spec.settings.clone() };
        let spec = Spec { command: other.command, settings, ..self.spec.clone() };
        self.relieved = Some(Box::new((
            std::mem::replace(&mut self.spec, spec),
            std::mem::replace(&mut self.traits, traits),
        )));
    }

    /// Goes back to the first command. Returns the fallback, if that was in use.
    pub fn use_first(&mut self) -> Option<(Spec, Traits)> {
        let (spec, traits) = *self.relieved.take()?;
        Some((std::mem::replace(&mut self.spec, spec), std::mem::replace(&mut self.traits, traits)))
    }

    pub fn settings(&self) -> &Settings {
        &self.spec.settings
    }

    pub fn traits(&self) -> &Traits {
        &self.traits
    }

    pub fn mode(&self) -> Mode {
        match self.traits {
            Traits { converses: false, .. } => Mode::Generic,
            Traits { headless: true, .. } => Mode::Headless,
            Traits { headless: false, .. } => Mode::Interactive,
        }
    }

    pub fn converses(&self) -> bool {
        self.mode() != Mode::Generic
    }

    pub fn is_headless(&self) -> bool {
        self.mode() == Mode::Headless
    }

    /// Whether the program has an input box, at which a turn can be interrupted and a nudge typed.
    pub fn has_input_box(&self) -> bool {
        self.mode() == Mode::Interactive && self.settings().terminal
    }

    /// Whether sheepdog sees that input box. It sees nothing of a watched agent's terminal.
    pub fn has_screen(&self) -> bool {
        self.has_input_box() && !self.spec.watched
    }

    pub fn manner(&self) -> Manner {
        Manner {
            kind: self.settings().kind,
            headless: self.is_headless(),
            watched: self.spec.watched,
            unnamed: self.spec.unnamed && !self.spec.watched,
        }
    }

    /// The command, short enough for an event.
    pub fn command_line(&self) -> String {
        text::cut(&text::one_line(&self.spec.command.join(" ")), 200)
    }

    /// The prompt that the agent was started with.
    pub fn first_prompt(&self) -> Option<&str> {
        self.spec.prompt.as_deref().or(self.own_prompt.as_deref())
    }

    pub fn set_own_prompt(&mut self, prompt: Option<String>) {
        self.own_prompt = prompt;
    }

    pub fn replace(&mut self, spec: Spec, traits: Traits) -> DefinitionChanges {
        let old = &self.spec;
        let is_same_kind = spec.settings.kind == old.settings.kind;
        let changes = DefinitionChanges {
            task: spec.dir != old.dir || spec.prompt != old.prompt || !is_same_kind,
            command: spec.command != old.command,
            owner: spec.owner != old.owner || spec.foreground != old.foreground,
        };
        // A CLI whose description has been deleted still has dialogs, and `generic` would type into them.
        let has_lost_description = is_same_kind && self.traits.converses && !traits.converses;
        if !has_lost_description {
            self.traits = traits;
        }
        self.spec = spec;
        self.next = None;
        changes
    }

    /// Takes the supervision settings now, and keeps the rest for [`Self::take_next`].
    pub fn defer(&mut self, spec: Spec, traits: Traits) {
        let Settings { kind, terminal, probe, .. } = self.spec.settings.clone();
        self.spec.settings = Settings { kind, terminal, probe, ..spec.settings.clone() };
        self.next = Some(Box::new((spec, traits)));
    }

    pub fn take_next(&mut self) -> DefinitionChanges {
        self.next.take().map(|next| self.replace(next.0, next.1)).unwrap_or_default()
    }
}
