//! What a kind's description says about a command line.

use anstream::adapter::strip_str;

use super::description::{Description, Hooks, Operands, PromptTemplate};
use super::flags::{CommandLine, Role};
use super::screen::Rules;
use super::{Adapter, HOOK_TIMEOUT, caps, is_built_in};
use crate::model::{Cap, Environment, Kind, Spec};
use crate::policy::{Keystroke, LastOutput, Traits};

/// A CLI follows a refusal with no more advice than fits in this many lines.
const LAST_LINES: usize = 8;

pub struct Cli {
    kind: Kind,
    pub(super) described: Description,
}

/// How one command takes its prompt, which differs between the interactive and the headless.
pub(super) struct Mode<'a> {
    pub is_headless: bool,
    pub prompt: Option<&'a PromptTemplate>,
    pub operands: Operands,
}

impl Cli {
    pub(super) fn new(kind: Kind, described: Description) -> Self {
        Self { kind, described }
    }

    pub fn name(&self) -> &str {
        self.kind.word()
    }

    /// The name of its command.
    pub fn program(&self) -> &str {
        self.described.program.as_deref().unwrap_or(self.name())
    }

    /// The version that its description was checked against.
    pub fn tested(&self) -> Option<&str> {
        self.described.tested.as_deref()
    }

    /// The built-in kind whose hooks and JSON lines it has.
    pub fn dialect(&self) -> Kind {
        let kind = self.described.like.unwrap_or(self.kind);
        if is_built_in(kind) { kind } else { Kind::Generic }
    }

    /// The code of the built-in CLI that this kind is, or is like.
    pub fn adapter(&self) -> Option<&'static dyn Adapter> {
        super::adapter_of(self.dialect())
    }

    /// Whether sheepdog can follow its turns.
    pub fn converses(&self) -> bool {
        self.adapter().is_some() || self.screen().is_some()
    }

    /// Whether its screen has anything to say, if only that the conversation to be resumed does not exist.
    pub fn needs_screen(&self) -> bool {
        self.converses() || self.described.launch.no_conversation.is_given()
    }

    /// Whether it draws again whenever its terminal is resized.
    pub fn redraws(&self) -> bool {
        self.described.traits.redraws
    }

    pub fn screen(&self) -> Option<&Rules> {
        self.described.screen.as_ref()
    }

    pub fn hooks(&self) -> &Hooks {
        &self.described.hooks
    }

    pub fn events(&self) -> &'static [&'static str] {
        self.adapter().map_or(&[], Adapter::events)
    }

    /// In the CLI's own unit.
    pub fn hook_timeout(&self) -> u64 {
        self.adapter().map_or(HOOK_TIMEOUT, Adapter::hook_timeout)
    }

    /// The keys for any stroke but a paste.
    pub fn keys(&self, stroke: &Keystroke) -> &str {
        let keys = &self.described.keys;
        match stroke {
            Keystroke::Interrupt => &keys.interrupt,
            Keystroke::Dismiss => &keys.dismiss,
            Keystroke::Next => &keys.next,
            Keystroke::Previous => &keys.previous,
            Keystroke::Insert => "A",
            Keystroke::Right => "\x1b[C",
            Keystroke::Left => "\x1b[D",
            Keystroke::NextPage => "\t",
            Keystroke::Submit | Keystroke::Paste(_) => &keys.submit,
        }
    }

    pub fn traits(&self, spec: &Spec) -> Traits {
        let Description { flags, launch, traits, .. } = &self.described;
        let line = self.parse(&spec.command);
        let mode = self.mode(&line, spec.settings.terminal);
        let headless = mode.is_headless || !spec.settings.terminal;
        let cannot_name = line.has_any(&flags.choose_conversation) || !launch.new.names_session();
        let picks_conversation = cannot_name && launch.resume.names_session();
        let has_prompt = spec.prompt.is_some() || self.prompt_in(&line, &mode).is_some();
        let saves_nothing = line.has_any(&flags.save_nothing);
        if !self.converses() {
            return match launch.resume.0.is_empty() || saves_nothing {
                true => Traits::default(),
                false => Traits { resumes_unseen: true, has_prompt, picks_conversation, ..Traits::default() },
            };
        }
        Traits {
            converses: true,
            resumes_unseen: false,
            headless,
            has_prompt,
            picks_conversation,
            picks_new_ids: picks_conversation && !launch.new.names_session(),
            capped: line.has_any(&flags.caps),
            cap: caps::read(flags, &line),
            has_transcript: !saves_nothing && self.adapter().is_some_and(|it| it.transcripts().is_some()),
            expects_hooks: self.described.hooks.inject && !line.has_any(&flags.without_hooks),
            saves_nothing,
            streams_input: line.has_any(&flags.stream_input),
            forgets_prompt: traits.forgets_prompt,
            prompts_itself: traits.prompts_itself,
            resumes_unprompted: traits.resumes_unprompted && !headless,
            starts_unprompted: traits.starts_unprompted && !headless,
            warm_up: traits.warm_up,
            fails_silently: traits.fails_silently,
        }
    }

    /// Like [`Self::traits`], with a cap that the CLI takes from its own settings files.
    pub fn traits_with_settings(&self, spec: &Spec, environment: &Environment) -> Traits {
        let traits = self.traits(spec);
        match self.adapter().and_then(|adapter| adapter.turns_in_settings(environment, &spec.dir)) {
            Some(turns) => {
                Traits { capped: true, cap: Cap { turns: Some(turns), cost: None, is_fixed: true }, ..traits }
            }
            None => traits,
        }
    }

    /// The command, with that cap in place of its own.
    pub fn with_cap(&self, command: &[String], cap: Cap) -> Vec<String> {
        let mut line = self.parse(command);
        caps::write(&self.described.flags, &mut line, cap);
        [line.program.clone(), line.arguments()].concat()
    }

    /// Whether the command manages the CLI itself (`--version`, `mcp add`) and is no agent.
    pub fn is_management(&self, command: &[String]) -> bool {
        self.described.flags.is_management(&self.parse(command))
    }

    /// Whether the command may open that conversation. `is_here` says that it is one of the command's directory.
    pub fn may_reopen(&self, command: &[String], session: &str, is_here: bool) -> bool {
        let (flags, line) = (&self.described.flags, self.parse(command));
        let choices = line.parts.iter().filter(|part| part.is_in(&flags.choose_conversation));
        let operands = line.with_role(Role::Conversation).map(|part| &part.name);
        let named =
            choices.filter_map(|part| part.value.as_ref()).chain(operands).find(|name| *name != "latest");
        self.reopens(command) && named.map_or(is_here, |name| name == session)
    }

    /// Whether the command chooses its conversation.
    pub fn reopens(&self, command: &[String]) -> bool {
        self.parse(command).has_any(&self.described.flags.choose_conversation)
    }

    pub fn is_headless(&self, command: &[String]) -> bool {
        self.parse(command).has_any(&self.described.flags.headless)
    }

    /// Whether a headless command prints one document, which two attempts would make invalid.
    pub fn prints_one_document(&self, command: &[String]) -> bool {
        self.parse(command).has_any(&self.described.flags.one_document)
    }

    /// What the ends of a run's streams say of its attempt to start, if anything.
    pub fn last_output(&self, streams: [&str; 2]) -> Option<LastOutput> {
        let streams = streams.map(|stream| strip_str(stream).to_string());
        let denies_conversation = |stream: &String| {
            let mut last = stream.lines().rev().filter(|line| !line.trim().is_empty()).take(LAST_LINES);
            last.any(|line| self.described.launch.no_conversation.matches(line))
        };
        if streams.iter().any(denies_conversation) {
            return Some(LastOutput::NoConversation);
        }
        streams.iter().all(|stream| stream.trim().is_empty()).then_some(LastOutput::Nothing)
    }

    /// The prompt that is in the command itself.
    pub fn own_prompt(&self, spec: &Spec) -> Option<String> {
        let line = self.parse(&spec.command);
        self.prompt_in(&line, &self.mode(&line, spec.settings.terminal))
    }

    /// Why the command cannot be given a prompt beside it.
    pub fn refuses_prompt(&self, spec: &Spec) -> Option<String> {
        let (flags, line) = (&self.described.flags, self.parse(&spec.command));
        if self.own_prompt(spec).is_some() {
            return Some("there is a prompt in the command as well as beside it; give only one".into());
        }
        let resumes = line.has_any(&flags.choose_conversation) && !line.has_any(&self.described.launch.new.0);
        let is_mishandled = resumes && self.traits(spec).resumes_unprompted;
        (is_mishandled || flags.expects_conversation(&line)).then(|| {
            format!(
                "{} cannot take a prompt while it opens a conversation in this way; start it without one, \
                 then use `sheepdog send`",
                self.program()
            )
        })
    }

    pub(super) fn parse(&self, command: &[String]) -> CommandLine {
        self.described.flags.parse(self.program(), command)
    }

    pub(super) fn mode(&self, line: &CommandLine, has_terminal: bool) -> Mode<'_> {
        let Description { flags, launch, .. } = &self.described;
        // A CLI whose headless mode is a flag, and not a subcommand, also enters it on pipes.
        let follows_pipes = flags.headless.iter().all(|name| name.starts_with('-'));
        let is_headless = line.has_any(&flags.headless) || (follows_pipes && !has_terminal);
        let headless = Some(&launch.headless).filter(|_| is_headless);
        Mode {
            is_headless,
            prompt: headless.and_then(|it| it.prompt.as_ref()).or(launch.prompt.as_ref()),
            operands: headless.and_then(|it| it.operands).or(launch.operands).unwrap_or_default(),
        }
    }

    /// The prompt that the command gives by itself.
    pub(super) fn prompt_in(&self, line: &CommandLine, mode: &Mode) -> Option<String> {
        let flags = line.parts.iter().filter(|part| part.is_in(&self.described.flags.give_prompt));
        let operands = line.with_role(Role::Operand).filter(|_| mode.operands == Operands::Prompt);
        let words = flags.filter_map(|flag| flag.value.as_deref()).chain(operands.map(|it| it.name.as_str()));
        Some(words.collect::<Vec<_>>().join(" ")).filter(|prompt| !prompt.trim().is_empty())
    }
}
