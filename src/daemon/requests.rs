//! What each request does.

use std::fs;

use tokio::sync::oneshot;

use super::core::Core;
use super::record::{Entry, Link, Record};
use super::waiters::{Awaited, json, refuse_to_type};
use super::{Reply, http, log};
use crate::model::{Environment, Name, Paste, Phase, Probe, Spec};
use crate::policy::{Action, Agent, Now, Purpose, Traits};
use crate::protocol::api::{Code, DaemonInfo, Definition, LONGEST_PROMPT, Refusal, Request};
use crate::state::home;
use crate::{kinds, sys};

enum Answer {
    Now(Reply),
    /// The request is carried out once it is among the waiters, so that it misses nothing.
    Later(Awaited, Box<dyn FnOnce(&mut Core)>),
}

fn later(awaited: Awaited, act: impl FnOnce(&mut Core) + 'static) -> Result<Answer, Refusal> {
    Ok(Answer::Later(awaited, Box::new(act)))
}

fn now(value: &impl serde::Serialize) -> Result<Answer, Refusal> {
    Ok(Answer::Now(json(value)))
}

impl Core {
    pub fn serve(&mut self, request: Request, asker: oneshot::Sender<Reply>) {
        match self.answer(request) {
            Ok(Answer::Now(reply)) => self.batch.replies.push((asker, reply)),
            Ok(Answer::Later(awaited, act)) => {
                self.wait(awaited, asker);
                act(self);
            }
            Err(refusal) => self.batch.replies.push((asker, Err(refusal))),
        }
    }

    fn answer(&mut self, request: Request) -> Result<Answer, Refusal> {
        if let Some(name) =
            request.acts_on().filter(|name| self.agent(name).is_ok_and(|it| it.spec().watched))
        {
            return Err(Refusal::only_watched(name));
        }
        self.refuse_twin(&request)?;
        self.refuse_hopeless_restart(&request)?;
        match request {
            Request::Ping => {
                let version = env!("CARGO_PKG_VERSION").into();
                now(&DaemonInfo {
                    pid: std::process::id(),
                    version,
                    listen: self.listen.clone(),
                    sweep: self.sweeper.sweep.counters,
                })
            }
            Request::Attributes => now(&sys::attributes::own()),
            Request::Wake => now(&()),
            Request::Shutdown => {
                self.stopping = true;
                now(&())
            }

            Request::UsualAddress => {
                self.reload_config();
                now(&http::usual_address(&self.home, &self.config.daemon))
            }
            Request::Listen { given, found } => {
                self.reload_config();
                let bound = http::listen(&self.home, &self.config.daemon, self.handle.clone(), given, &found);
                self.note_address(bound)
            }
            Request::StopListening => self.note_address(http::stop(&self.home)),

            Request::Start { spec, environment, anew } => {
                self.refuse_if_running(&spec.name)?;
                self.define(*spec.clone(), Some(environment), anew)?;
                self.start(spec.name, None)
            }
            Request::Resume { name, spec, prompt, environment } => {
                self.refuse_if_running(&name)?;
                let known = Spec { owner: None, ..self.agent(&name)?.latest_spec().clone() };
                let spec = spec.map_or(known, |spec| *spec);
                self.define(Spec { foreground: None, ..spec }, environment, false)?;
                self.start(name, prompt)
            }
            Request::Redefine { spec, environment } => {
                self.agent(&spec.name)?;
                now(&self.define(*spec, environment, false)?)
            }
            Request::Stop { name, by } => {
                self.agent(&name)?;
                self.note_early_stop(&name);
                later(Awaited::Rest(name.clone()), move |core| {
                    core.change(&name, |agent, now| agent.stop(by, now))
                })
            }
            Request::Restart { name, fresh, when_idle, environment } => {
                self.prepare_restart(name, fresh, when_idle, environment)
            }
            Request::Remove { name } => now(&self.remove(&name)?),
            Request::Pause { name, length } => self.changed(&name, |agent, now| agent.pause(length, now)),
            Request::Unpause { name } => self.changed(&name, Agent::unpause),
            Request::Send { name, text } => self.send(name, &text),
            Request::Answer { name, answer } => {
                self.catch_up_with_spool();
                self.agent(&name)?.may_answer(&answer).map_err(|no| refuse_to_type(&name, no))?;
                later(Awaited::Sent(name.clone()), move |core| {
                    core.change(&name, |agent, now| agent.answer(answer, now))
                })
            }
            Request::Check { name } => {
                if self.agent(&name)?.spec().settings.probe == Probe::Off {
                    return Err(Code::Error
                        .because(format!("`{name}` has no probe; give it one with the `probe` setting")));
                }
                self.running(&name)?;
                later(Awaited::Checked(name.clone()), move |core| core.change(&name, Agent::check))
            }
            Request::Recover { name, force } => {
                let agent = self.running(&name)?;
                if let Some(why) = agent.cooldown(self.now.at).filter(|_| !force) {
                    return Err(
                        Code::Cooldown.because(format!("`{name}` is left alone: {why}; --force overrides"))
                    );
                }
                let old = agent.run_id().cloned();
                later(Awaited::Executed { name: name.clone(), old }, move |core| {
                    core.change(&name, Agent::recover)
                })
            }

            Request::List { all } => {
                let listed = self.agents.values_mut().filter(|entry| entry.record.is_listed(all));
                now(&listed.map(|entry| entry.listed_view(&self.home)).collect::<Vec<_>>())
            }
            Request::Status { name } => now(&self.entry(&name)?.record.view(&self.home)),
            Request::Definitions => {
                now(&self.agents.values().map(|entry| definition(entry.agent())).collect::<Vec<_>>())
            }
            Request::Explain { name } => now(&self.agent(&name)?.explain(self.now.at)),
            Request::Subagents { name: Some(name) } => now(&self.agent(&name)?.subagents()),
            Request::Subagents { name: None } => {
                now(&self.agents.values().flat_map(|entry| entry.agent().subagents()).collect::<Vec<_>>())
            }
            Request::Events { agent, after, wait } => match self.events_after(agent.as_ref(), after)? {
                // The end of the log is not reached while the spool or this batch holds more of it.
                events if events.is_empty() => {
                    later(Awaited::Events { agent, after, wait }, Core::catch_up_with_spool)
                }
                events => now(&events),
            },
            Request::Wait { names, until } if !names.is_empty() => {
                let awaited = Awaited::Phase { names: names.clone(), until };
                later(awaited, move |core| names.iter().for_each(|name| core.review_waiters(name)))
            }
            Request::Wait { .. } => now(&()),
            Request::AwaitKeeper { name } => {
                later(Awaited::Keeper(name.clone()), move |core| core.review_waiters(&name))
            }

            Request::Orphans { reap } => {
                let purpose = if reap { Purpose::Reap } else { Purpose::Look };
                self.reload_config();
                later(Awaited::Orphans { purpose, has_begun: false }, move |core| core.look(purpose))
            }
            Request::TakeSlot { slot, capacity, process, command } => {
                self.request_slot(&slot, capacity, process.clone(), command)?;
                later(Awaited::Slot { slot, process }, Core::grant_slots)
            }
            Request::Gate { agent, tool, subagent_type } => now(&self.gate(&agent, &tool, &subagent_type)),
            Request::Slots => {
                self.reload_config();
                now(&self.slots.views())
            }
        }
    }

    fn note_address(&mut self, moved: anyhow::Result<impl serde::Serialize>) -> Result<Answer, Refusal> {
        self.listen = http::address();
        now(&moved.map_err(|error| Code::Error.because(format!("{error:#}")))?)
    }

    fn entry(&self, name: &Name) -> Result<&Entry, Refusal> {
        self.agents.get(name).ok_or_else(|| Refusal::no_such_agent(name))
    }

    fn agent(&self, name: &Name) -> Result<&Agent, Refusal> {
        self.entry(name).map(Entry::agent)
    }

    fn running(&self, name: &Name) -> Result<&Agent, Refusal> {
        Some(self.agent(name)?).filter(|agent| agent.has_process()).ok_or_else(|| Refusal::not_running(name))
    }

    fn refuse_if_running(&self, name: &Name) -> Result<(), Refusal> {
        match self.agents.get(name).map(|entry| entry.agent().phase()).filter(|phase| !phase.is_final()) {
            Some(Phase::Backoff) => Err(Code::Running.because(format!(
                "`{name}` is waiting to restart; `sheepdog restart {name}` does that now, and `sheepdog stop {name}` ends it"
            ))),
            Some(phase) => Err(Code::Running
                .because(format!("`{name}` is running already ({phase}); `sheepdog stop {name}` ends it"))),
            None => Ok(()),
        }
    }

    fn changed(
        &mut self,
        name: &Name,
        change: impl FnOnce(&mut Agent, Now) -> Vec<Action>,
    ) -> Result<Answer, Refusal> {
        self.change(name, change);
        now(&self.entry(name)?.record.view(&self.home))
    }

    /// Saves an agent's files, and creates or redefines it.
    fn define(&mut self, spec: Spec, environment: Option<Environment>, anew: bool) -> Result<(), Refusal> {
        let (name, dir) = (spec.name.clone(), self.home.agent(&spec.name));
        self.refuse_namesake(&name)?;
        if spec.unnamed && environment.is_none() && !dir.environment().exists() {
            return Err(Code::Error.because(format!(
                "the environment of `{name}` was deleted when that run ended; `sheepdog start {name}` in a shell \
                 gives it the shell's"
            )));
        }
        // A keeper has the confinements of the daemon that started it, which the new environment may not have.
        if environment.is_some()
            && let Some(Entry { link: Link::Open { is_outdated, .. }, .. }) = self.agents.get_mut(&name)
        {
            *is_outdated = true;
        }
        let save = || -> std::io::Result<()> {
            sys::create_private_dir(dir.path())?;
            if let Some(environment) = environment {
                home::write_durably(&dir.environment(), &serde_json::to_vec(&environment)?)?;
            }
            home::write_atomically(&dir.spec(), &serde_json::to_vec(&spec)?)
        };
        save().map_err(|error| {
            Code::Error.because(format!("cannot write to {}: {error}", dir.path().display()))
        })?;
        self.reload_config();
        let traits = self.enrol(&spec);
        self.change(&name, |agent, now| agent.redefine(spec, traits, anew, now));
        Ok(())
    }

    /// Deletes the saved environment of an unnamed run that has ended: it holds keys, and nobody is
    /// likely to start that run again. Its end must have been stored, or the next daemon might.
    pub fn discard_environment(&self, name: &Name) {
        if self.agent(name).is_ok_and(|agent| agent.spec().unnamed && agent.phase().is_final())
            && let Err(error) = fs::remove_file(self.home.agent(name).environment())
            && error.kind() != std::io::ErrorKind::NotFound
        {
            log(format_args!("{name}: cannot delete its environment: {error}"));
        }
    }

    /// On a disk that ignores case, `api` and `API` would have one directory, and so one keeper.
    fn refuse_namesake(&self, name: &Name) -> Result<(), Refusal> {
        let dir = |name| sys::file_id(self.home.agent(name).path());
        let mut alike =
            self.agents.keys().filter(|it| *it != name && it.as_str().eq_ignore_ascii_case(name.as_str()));
        match alike.find(|other| dir(other).is_some_and(|id| Some(id) == dir(name))) {
            Some(other) => Err(Code::Usage
                .because(format!("there is an agent `{other}`, which this disk cannot tell from `{name}`"))),
            None => Ok(()),
        }
    }

    /// Makes sure that there is an agent of that name.
    pub fn enrol(&mut self, spec: &Spec) -> Traits {
        let traits = kinds::of(spec.settings.kind).traits(spec);
        let agent = || Agent::new(spec.clone(), traits, u64::from_ne_bytes(sys::random()), self.now);
        self.agents.entry(spec.name.clone()).or_insert_with(|| Entry::new(Record::new(agent())));
        traits
    }

    fn start(&mut self, name: Name, prompt: Option<String>) -> Result<Answer, Refusal> {
        self.take_back_from_background(&name)?;
        let entry = self.agents.get_mut(&name).ok_or_else(|| Refusal::no_such_agent(&name))?;
        entry.awaits_viewer = entry.agent().spec().foreground.is_some();
        let awaited = match entry.awaits_viewer {
            true => Awaited::Keeper(name.clone()),
            false => Awaited::Executed { name: name.clone(), old: entry.agent().run_id().cloned() },
        };
        later(awaited, move |core| {
            core.change(&name, |agent, now| agent.start(prompt, now));
            core.await_exits_for(&name);
        })
    }

    fn prepare_restart(
        &mut self,
        name: Name,
        fresh: bool,
        when_idle: bool,
        environment: Option<Environment>,
    ) -> Result<Answer, Refusal> {
        let agent = self.agent(&name)?;
        let (mut spec, is_over, old) =
            (agent.latest_spec().clone(), agent.phase().is_final(), agent.run_id().cloned());
        let declared =
            || self.home.agent(&name).read_environment().map(|kept| kept.declared).unwrap_or_default();
        let environment = environment.map(|fresh| fresh.declaring(declared()));
        // Whatever it belonged to is done with it, so it comes back in the background.
        if is_over {
            (spec.foreground, spec.owner) = (None, None);
        }
        self.define(spec, environment, false)?;
        if !fresh {
            self.take_back_from_background(&name)?;
        }
        self.agents.entry(name.clone()).and_modify(|entry| entry.renews_keeper = true);
        match when_idle && !is_over {
            true => {
                later(Awaited::Idle { name: name.clone(), fresh }, move |core| core.review_waiters(&name))
            }
            false => later(Awaited::Executed { name: name.clone(), old }, move |core| {
                core.change(&name, |agent, now| agent.restart(fresh, now))
            }),
        }
    }

    fn send(&mut self, name: Name, text: &str) -> Result<Answer, Refusal> {
        let text = text.replace("\r\n", "\n").trim_matches('\n').to_owned();
        if text.trim().is_empty() || text.len() > LONGEST_PROMPT || !Paste::keeps(&text) {
            return Err(Code::Usage.because(
                "the text must be 1 to 100,000 bytes, with no control character but tabs and line breaks",
            ));
        }
        self.catch_up_with_spool();
        self.agent(&name)?.may_send(self.now.at).map_err(|no| refuse_to_type(&name, no))?;
        later(Awaited::Sent(name.clone()), move |core| core.change(&name, |agent, now| agent.send(text, now)))
    }

    /// Forgets an agent and deletes its log. Its events and evidence stay.
    pub fn remove(&mut self, name: &Name) -> Result<(), Refusal> {
        self.refuse_if_running(name)?;
        if !self.entry(name)?.is_at_rest() {
            return Err(Code::Running.because(format!("the keeper of `{name}` has not exited yet")));
        }
        let dir = self.home.agent(name);
        match fs::remove_dir_all(dir.path()) {
            Err(error) if dir.path().exists() => {
                return Err(Code::Error.because(format!("cannot delete {}: {error}", dir.path().display())));
            }
            _ => self.agents.remove(name),
        };
        self.agenda.forget(name);
        self.batch.touch(name);
        self.review_waiters(name);
        Ok(())
    }
}

fn definition(agent: &Agent) -> Definition {
    let (spec, phase) = (agent.latest_spec().clone(), agent.phase());
    Definition { running: agent.spec().clone(), downed: agent.was_downed(), spec, phase }
}
