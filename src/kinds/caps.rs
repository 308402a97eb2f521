//! A CLI's own cap on turns or spending: reading it, and giving a run what is left of it.

use super::Cli;
use super::flags::CommandLine;
use crate::model::{Cap, Environment, Spec};
use crate::policy::Traits;

impl Cli {
    /// The cap that a command's flags set. If any of them is not understood, nothing is known of it.
    pub(super) fn cap_in(&self, line: &CommandLine) -> Cap {
        let flags = &self.described.flags;
        let mut cap = Cap::default();
        for part in line.parts.iter().filter(|part| part.is_in(&flags.caps)) {
            let value = part.value.as_deref().unwrap_or_default();
            match (value.parse(), value.parse::<f64>()) {
                (Ok(turns), _) if part.is_in(&flags.caps_turns) => cap.turns = Some(turns),
                (_, Ok(cost)) if part.is_in(&flags.caps_cost) && cost.is_finite() => cap.cost = Some(cost),
                _ => return Cap::default(),
            }
        }
        cap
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
        let (flags, mut line) = (&self.described.flags, self.parse(command));
        for part in &mut line.parts {
            let turns = cap.turns.filter(|_| part.is_in(&flags.caps_turns)).map(|turns| turns.to_string());
            let cost = cap
                .cost
                .filter(|_| part.is_in(&flags.caps_cost))
                .map(|cost| format!("{:.6}", cost.max(1e-6)));
            if let Some(value) = turns.or(cost) {
                part.change_values(|_| value.clone());
            }
        }
        [line.program.clone(), line.arguments()].concat()
    }
}
