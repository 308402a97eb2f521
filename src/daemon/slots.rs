//! The daemon's part in slots: watching the processes that hold them, and storing the result.

use std::num::NonZeroU32;

use super::core::Core;
use crate::model::{Fact, Identity, Name};
use crate::policy::Logged;
use crate::process::secrets::Secrets;
use crate::protocol::api::{Code, Refusal};

impl Core {
    pub fn request_slot(
        &mut self,
        slot: &Name,
        capacity: Option<NonZeroU32>,
        process: Identity,
        command: String,
    ) -> Result<(), Refusal> {
        self.reload_config();
        let command = Secrets::of_process(process.pid).mask(&command);
        let logged =
            self.slots.request(slot, capacity, process, command).map_err(|why| Code::Usage.because(why))?;
        self.slots_changed(logged);
        Ok(())
    }

    /// Why the subagent may not start, if so.
    pub fn gate(&mut self, agent: &Name, tool: &str, subagent_type: &str) -> Option<String> {
        self.reload_config();
        // The stop that frees its place may be waiting there.
        self.catch_up_with_spool();
        self.batch.slots_changed = true;
        self.slots.gate(agent, tool, subagent_type, self.now.at).err()
    }

    pub fn pass_to_slots(&mut self, agent: &Name, fact: &Fact) {
        if let Some(logged) = self.slots.follow(agent, fact) {
            self.slots_changed(logged);
        }
    }

    pub fn free_slots_of(&mut self, process: &Identity) {
        let logged = self.slots.process_exited(process);
        self.slots_changed(logged);
    }

    pub fn expire_reservations(&mut self) {
        if self.slots.next_deadline().is_some_and(|deadline| deadline <= self.now.at) {
            let logged = self.slots.tick(self.now.at);
            self.slots_changed(logged);
        }
    }

    pub fn slots_changed(&mut self, logged: Vec<Logged>) {
        self.batch.slots_changed = true;
        for (agent, fact) in logged {
            let run = agent.as_ref().and_then(|name| self.agents.get(name)?.agent().run_id().cloned());
            self.record(agent.as_ref(), run, &fact);
        }
        self.watch_slot_processes();
        self.grant_slots();
    }

    pub fn watch_slot_processes(&mut self) {
        let processes: Vec<_> =
            self.slots.processes().filter(|it| !self.watched.contains(it)).cloned().collect();
        processes.iter().for_each(|process| self.await_exit(process));
    }
}
