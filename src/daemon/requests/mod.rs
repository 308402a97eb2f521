//! What each request does.

mod definitions;
mod tasks;

use super::input::{Asker, News, Reply};
use super::keeper::stop_note;
use super::supervisor::Supervisor;
use super::sweeper::{self, Sweeper};
use super::waiters::{Awaited, json, refuse_to_type};
use super::{HttpServer, background, transcripts};
use crate::model::{Environment, LONGEST_PROMPT, Name, Paste, Phase, Probe, Spec};
use crate::policy::{self, Action, Agent, Now, ScanPurpose};
use crate::process::secrets::Secrets;
use crate::protocol::api::{Code, DaemonInfo, Definition, Refusal, Request};
use crate::sys;

/// What a request may use.
pub struct Requests<'a> {
    supervisor: &'a mut Supervisor,
    sweeper: &'a Sweeper,
    http: &'a mut dyn HttpServer,
}

/// A request whose answer depends on what hooks have said, so that it goes through the intake.
pub enum AfterHooks {
    Send {
        name: Name,
        text: String,
        when_idle: bool,
    },
    Interrupt {
        name: Name,
        text: Option<String>,
    },
    Answer {
        name: Name,
        answer: policy::Answer,
    },
    /// The stop that frees a place in the slot may be in the spool.
    Gate {
        agent: Name,
        tool: String,
        subagent_type: String,
    },
    /// The end of the log is not reached while the spool holds more of it.
    LastEvents {
        agent: Option<Name>,
        after: u64,
    },
}

enum Answer {
    Now(Reply),
    /// The request is carried out once it is among the waiters, so that it misses nothing.
    Later(Awaited, Box<dyn FnOnce(&mut Supervisor)>),
    AfterHooks(AfterHooks),
}

type Outcome = Result<Answer, Refusal>;

fn now(value: &impl serde::Serialize) -> Outcome {
    Ok(Answer::Now(json(value)))
}

fn later(awaited: Awaited, act: impl FnOnce(&mut Supervisor) + 'static) -> Outcome {
    Ok(Answer::Later(awaited, Box::new(act)))
}

/// Changes an agent, and answers once `awaited` has happened.
fn change_and_await(
    awaited: Awaited,
    name: Name,
    step: impl FnOnce(&mut Agent, Now) -> Vec<Action> + 'static,
) -> Outcome {
    later(awaited, move |supervisor| supervisor.change(&name, step))
}

/// Answers once `awaited` holds of the agents, which it may already.
fn await_agents(awaited: Awaited, names: Vec<Name>) -> Outcome {
    later(awaited, move |supervisor| {
        for name in &names {
            supervisor.review_waiters(name);
        }
    })
}

fn conclude(supervisor: &mut Supervisor, outcome: Outcome, asker: Asker) -> Option<News> {
    match outcome {
        Ok(Answer::Now(reply)) => supervisor.waiters_mut().reply(asker, reply),
        Ok(Answer::Later(awaited, act)) => {
            supervisor.waiters_mut().add(awaited, asker);
            act(supervisor);
        }
        Ok(Answer::AfterHooks(request)) => return Some(News::Request(request, asker)),
        Err(refusal) => supervisor.waiters_mut().reply(asker, Err(refusal)),
    }
    None
}

impl<'a> Requests<'a> {
    pub fn new(supervisor: &'a mut Supervisor, sweeper: &'a Sweeper, http: &'a mut dyn HttpServer) -> Self {
        Self { supervisor, sweeper, http }
    }

    /// Serves the request, or returns it for the intake.
    pub fn serve(mut self, request: Request, asker: Asker) -> Option<News> {
        let outcome = self.answer(request);
        conclude(self.supervisor, outcome, asker)
    }

    fn answer(&mut self, request: Request) -> Outcome {
        let Self { supervisor, sweeper, http } = self;
        if let Some(name) = request.acts_on()
            && supervisor.agents().agent(name).is_some_and(|agent| agent.spec().watched)
        {
            return Err(Refusal::only_watched(name));
        }
        let failed = |error: anyhow::Error| Code::Error.because(format!("{error:#}"));
        match request {
            // The daemon itself.
            Request::Ping => now(&DaemonInfo {
                pid: std::process::id(),
                version: env!("CARGO_PKG_VERSION").into(),
                listen: http.address(),
                sweep: sweeper.counters(),
                tells_nobody: supervisor.config().tells_nobody(),
            }),
            Request::Attributes => now(&sys::attributes::own()),
            // The loop sees to these.
            Request::Wake | Request::Shutdown => now(&()),
            Request::UsualAddress => {
                supervisor.reload_config();
                now(&http.usual_address(&supervisor.config().daemon))
            }
            Request::Listen { given, found } => {
                supervisor.reload_config();
                now(&http.listen(&supervisor.config().daemon, given, &found).map_err(failed)?)
            }
            Request::StopListening => now(&http.stop().map_err(failed)?),

            // Acting on an agent.
            Request::Start { spec, environment, anew } => {
                let name = spec.name.clone();
                definitions::claim_conversation(supervisor, &name, !anew)?;
                refuse_if_running(supervisor, &name)?;
                definitions::define(supervisor, *spec, Some(environment), anew)?;
                start(supervisor, name, None)
            }
            Request::Resume { name, spec, prompt, environment } => {
                definitions::claim_conversation(supervisor, &name, true)?;
                refuse_if_running(supervisor, &name)?;
                let known = Spec { owner: None, ..agent(supervisor, &name)?.latest_spec().clone() };
                let spec = spec.map_or(known, |spec| *spec);
                definitions::define(supervisor, Spec { foreground: None, ..spec }, environment, false)?;
                start(supervisor, name, prompt)
            }
            Request::Adopt { watched, spec, environment, shown } => {
                let conversation = Some(agent(supervisor, &watched)?)
                    .filter(|it| it.spec().watched)
                    .map(Agent::conversation_to_adopt);
                let conversation = conversation
                    .ok_or_else(|| Code::Running.because(format!("`{watched}` is supervised already")))?;
                let name = spec.name.clone();
                supervisor.change(&watched, Agent::unwatch);
                refuse_if_running(supervisor, &name)?;
                definitions::define(supervisor, *spec, Some(environment), name != watched)?;
                let shown = shown.map(|shown| shown.into_iter().collect());
                supervisor.change(&name, |agent, now| agent.inherit(conversation, shown.as_ref(), now));
                start(supervisor, name, None)
            }
            Request::Redefine { spec, environment } => {
                agent(supervisor, &spec.name)?;
                now(&definitions::define(supervisor, *spec, environment, false)?)
            }
            Request::Stop { name, by } => {
                let dir = supervisor.home().agent(&name);
                let entry = supervisor.entry_mut(&name).ok_or_else(|| Refusal::no_such_agent(&name))?;
                stop_note::leave_if_unheard(&dir, entry.link_mut());
                change_and_await(Awaited::Rest(name.clone()), name, move |agent, now| agent.stop(by, now))
            }
            Request::Restart { name, fresh, when_idle, environment } => {
                restart(supervisor, name, fresh, when_idle, environment)
            }
            Request::Remove { name } => {
                refuse_if_running(supervisor, &name)?;
                now(&supervisor.remove(&name)?)
            }
            Request::Pause { name, length } => {
                supervisor.change(&name, |agent, now| agent.pause(length, now));
                status(supervisor, &name)
            }
            Request::Unpause { name } => {
                supervisor.change(&name, Agent::unpause);
                status(supervisor, &name)
            }
            Request::Send { name, text, when_idle } => {
                Ok(Answer::AfterHooks(AfterHooks::Send { name, text: prompt(&text)?, when_idle }))
            }
            Request::Interrupt { name, text } => Ok(Answer::AfterHooks(AfterHooks::Interrupt {
                name,
                text: text.as_deref().map(prompt).transpose()?,
            })),
            Request::Answer { name, answer } => Ok(Answer::AfterHooks(AfterHooks::Answer { name, answer })),
            Request::Check { name } => {
                if agent(supervisor, &name)?.spec().settings.probe == Probe::Off {
                    let why = format!("`{name}` has no probe; give it one with the `probe` setting");
                    return Err(Code::Error.because(why));
                }
                running(supervisor, &name)?;
                change_and_await(Awaited::Checked(name.clone()), name, Agent::check)
            }
            Request::Recover { name, force } => {
                let agent = running(supervisor, &name)?;
                if !force && let Some(why) = agent.cooldown(supervisor.now().at) {
                    return Err(
                        Code::Cooldown.because(format!("`{name}` is left alone: {why}; --force overrides"))
                    );
                }
                let awaited = Awaited::Executed { name: name.clone(), old: agent.run_id().cloned() };
                change_and_await(awaited, name, Agent::recover)
            }

            // Tasks.
            Request::AddTask { name, task } => now(&tasks::add(supervisor, &name, task)?),
            Request::CancelTask { id } => now(&tasks::cancel(supervisor, &id)?),
            Request::Tasks { name } => now(&tasks::list(supervisor, name.as_ref())?),
            Request::AwaitTasks { names } if names.is_empty() => now(&()),
            Request::AwaitTasks { names } => {
                await_agents(Awaited::Tasks { names: names.clone(), failures: Vec::new() }, names)
            }

            // Looking and waiting.
            Request::List { all } => now(&supervisor.list(all)),
            Request::Status { name } => status(supervisor, &name),
            Request::Definitions => {
                now(&supervisor.agents().entries().map(|entry| definition(entry.agent())).collect::<Vec<_>>())
            }
            Request::Transcript { name, task } => {
                let agent = agent(supervisor, &name)?;
                if let Some(number) = task.filter(|number| agent.tasks().all(|it| it.id.number != *number)) {
                    return Err(Code::NotFound.because(format!("`{name}` has no task {number}")));
                }
                now(&transcripts::place(supervisor, &name, task))
            }
            Request::Explain { name } => now(&agent(supervisor, &name)?.explain(supervisor.now().at)),
            Request::Subagents { name: Some(name) } => now(&agent(supervisor, &name)?.subagents()),
            Request::Subagents { name: None } => now(&supervisor
                .agents()
                .entries()
                .flat_map(|entry| entry.agent().subagents())
                .collect::<Vec<_>>()),
            Request::Events { agent, after, wait } => {
                match supervisor.journal().events_after(agent.as_ref(), after)? {
                    events if !events.is_empty() => now(&events),
                    _ if wait => later(Awaited::Events { agent, after, wait }, |_| {}),
                    _ => Ok(Answer::AfterHooks(AfterHooks::LastEvents { agent, after })),
                }
            }
            Request::Wait { names, .. } if names.is_empty() => now(&()),
            Request::Wait { names, until } => {
                await_agents(Awaited::Phase { names: names.clone(), until }, names)
            }
            Request::AwaitKeeper { name } => await_agents(Awaited::Keeper(name.clone()), vec![name]),

            // The whole machine.
            Request::Orphans { reap } => {
                let purpose = if reap { ScanPurpose::Reap } else { ScanPurpose::Look };
                supervisor.reload_config();
                later(Awaited::Orphans { purpose, has_begun: false }, move |supervisor| {
                    sweeper::start_scan(supervisor, purpose);
                })
            }
            Request::TakeSlot { slot, capacity, process, command } => {
                supervisor.reload_config();
                let command = Secrets::of_process(process.pid).mask(&command);
                let mut refusal = None;
                supervisor.change_slots(|slots| {
                    slots
                        .request(&slot, capacity, process.clone(), command)
                        .map_err(|why| refusal = Some(why))
                        .ok()
                });
                match refusal {
                    Some(why) => Err(Code::Usage.because(why)),
                    None => later(Awaited::Slot { slot, process }, Supervisor::grant_slots),
                }
            }
            Request::Gate { agent, tool, subagent_type } => {
                supervisor.reload_config();
                Ok(Answer::AfterHooks(AfterHooks::Gate { agent, tool, subagent_type }))
            }
            Request::Slots => {
                supervisor.reload_config();
                now(&supervisor.slots().views())
            }
        }
    }
}

pub fn serve_after_hooks(supervisor: &mut Supervisor, request: AfterHooks, asker: Asker) {
    let outcome = answer_after_hooks(supervisor, request);
    conclude(supervisor, outcome, asker);
}

fn answer_after_hooks(supervisor: &mut Supervisor, request: AfterHooks) -> Outcome {
    let time = supervisor.now().at;
    match request {
        AfterHooks::Send { name, text, when_idle } => {
            let may_send = if when_idle { Agent::may_send_when_idle } else { Agent::may_send };
            may_send(agent(supervisor, &name)?, time).map_err(|no| refuse_to_type(&name, no))?;
            change_and_await(Awaited::Sent(name.clone()), name, |agent, now| agent.send(text, now))
        }
        AfterHooks::Interrupt { name, text } => {
            agent(supervisor, &name)?.may_interrupt(time).map_err(|no| refuse_to_type(&name, no))?;
            change_and_await(Awaited::Sent(name.clone()), name, |agent, now| agent.interrupt(text, now))
        }
        AfterHooks::Answer { name, answer } => {
            transcripts::look(supervisor, &name, transcripts::BYTES_PER_READ);
            agent(supervisor, &name)?.may_answer(&answer).map_err(|no| refuse_to_type(&name, no))?;
            change_and_await(Awaited::Sent(name.clone()), name, |agent, now| agent.answer(answer, now))
        }
        AfterHooks::Gate { agent, tool, subagent_type } => {
            let mut refusal = None;
            supervisor.change_slots(|slots| {
                refusal = slots.gate(&agent, &tool, &subagent_type, time).err();
                Some(Vec::new())
            });
            now(&refusal)
        }
        AfterHooks::LastEvents { agent, after } => {
            later(Awaited::Events { agent, after, wait: false }, |_| {})
        }
    }
}

fn start(supervisor: &mut Supervisor, name: Name, prompt: Option<String>) -> Outcome {
    background::take_back(supervisor, &name)?;
    let (link, agent) =
        supervisor.entry_mut(&name).ok_or_else(|| Refusal::no_such_agent(&name))?.link_with_agent();
    let has_viewer = agent.spec().foreground.is_some();
    link.await_viewer(has_viewer);
    let awaited = match has_viewer {
        true => Awaited::Keeper(name.clone()),
        false => Awaited::Executed { name: name.clone(), old: agent.run_id().cloned() },
    };
    later(awaited, move |supervisor| {
        supervisor.change(&name, |agent, now| agent.start(prompt, now));
        supervisor.await_process_of(&name);
    })
}

fn restart(
    supervisor: &mut Supervisor,
    name: Name,
    fresh: bool,
    when_idle: bool,
    environment: Option<Environment>,
) -> Outcome {
    definitions::claim_conversation(supervisor, &name, !fresh)?;
    let agent = agent(supervisor, &name)?;
    let dir = supervisor.home().agent(&name);
    // A run is not ended for the sake of another that could not be launched.
    if environment.is_none() && agent.has_process() && !dir.environment().exists() {
        return Err(Code::Error.because(format!(
            "the saved environment of `{name}` has been deleted; --refresh-env restarts it with yours"
        )));
    }
    let has_ended = agent.phase().is_final();
    let old = agent.run_id().cloned();
    let spec = agent.spec_for_restart();
    let declared = || dir.read_environment().map(|kept| kept.declared).unwrap_or_default();
    definitions::define(supervisor, spec, environment.map(|new| new.declaring(declared())), false)?;
    if !fresh {
        background::take_back(supervisor, &name)?;
    }
    if let Some(entry) = supervisor.entry_mut(&name) {
        entry.link_mut().renew_at_next_launch();
    }
    if when_idle && !has_ended {
        return await_agents(Awaited::Idle { name: name.clone(), fresh }, vec![name]);
    }
    change_and_await(Awaited::Executed { name: name.clone(), old }, name, move |agent, now| {
        agent.restart(fresh, now)
    })
}

/// The text of a `send`, as it will be pasted.
fn prompt(text: &str) -> Result<String, Refusal> {
    let text = text.replace("\r\n", "\n").trim_matches('\n').to_owned();
    if text.trim().is_empty() || text.len() > LONGEST_PROMPT || !Paste::keeps(&text) {
        return Err(Code::Usage.because(
            "the text must be 1 to 100,000 bytes, with no control character but tabs and line breaks",
        ));
    }
    Ok(text)
}

fn status(supervisor: &Supervisor, name: &Name) -> Outcome {
    now(&supervisor.agents().require(name)?.view(supervisor.home()))
}

fn definition(agent: &Agent) -> Definition {
    Definition {
        spec: agent.latest_spec().clone(),
        running: agent.first_spec().clone(),
        phase: agent.phase(),
        downed: agent.was_downed(),
        has_tasks_left: agent.has_tasks_left(),
    }
}

fn agent<'a>(supervisor: &'a Supervisor, name: &Name) -> Result<&'a Agent, Refusal> {
    Ok(supervisor.agents().require(name)?.agent())
}

fn running<'a>(supervisor: &'a Supervisor, name: &Name) -> Result<&'a Agent, Refusal> {
    Some(agent(supervisor, name)?)
        .filter(|agent| agent.has_process())
        .ok_or_else(|| Refusal::not_running(name))
}

fn refuse_if_running(supervisor: &Supervisor, name: &Name) -> Result<(), Refusal> {
    let why = match supervisor.agents().agent(name).map(Agent::phase) {
        Some(Phase::Backoff) => format!(
            "`{name}` is waiting to restart; `sheepdog restart {name}` does that now, and `sheepdog stop {name}` \
             ends it"
        ),
        Some(phase) if !phase.is_final() => {
            format!("`{name}` is running already ({phase}); `sheepdog stop {name}` ends it")
        }
        _ => return Ok(()),
    };
    Err(Code::Running.because(why))
}
