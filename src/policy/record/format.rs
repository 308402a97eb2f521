//! The record of an agent in format 2. Users have these names on disk, so none may change. The part that owns
//! a field says what it means.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{
    Awaited, Cap, Exit, Fact, Identity, LastTurn, Outcome, Phase, QuestionKind, RunId, Spec, SubagentState,
    Tally, Task, TaskState, ToolRequest, Topic, Trouble,
};
use crate::policy::remedy::Plan;
use crate::policy::{FailureKind, Moment};
use crate::protocol::keeper::Vitals;

/// Declares types with public fields, which are written with variants in snake case.
macro_rules! records {
    () => {};
    ($(#[$derive:meta])* struct $name:ident { $($(#[$meta:meta])* $field:ident: $type:ty),* $(,)? } $($rest:tt)*) => {
        #[derive(Serialize, Deserialize)]
        $(#[$derive])*
        pub struct $name { $($(#[$meta])* pub $field: $type),* }
        records! { $($rest)* }
    };
    ($(#[$derive:meta])* enum $name:ident $variants:tt $($rest:tt)*) => {
        #[derive(Serialize, Deserialize)]
        $(#[$derive])*
        #[serde(rename_all = "snake_case")]
        pub enum $name $variants
        records! { $($rest)* }
    };
}

records! {
    struct Agent { stage: Stage, lasting: Lasting, context: Context }
    enum Stage {
        Live(Box<Run>), Backoff { until: Moment, next: NextRun, why: String }, Limited { why: String },
        Between { why: String }, Ended { phase: Phase, why: String },
    }
}

// The context.
records! {
    struct Context {
        definition: Definition, phase: Phase, since: Timestamp, trouble: Option<Trouble>, pause: Pause,
        run: Option<RunId>, alerts: Alerts, tickets: u64,
    }
    struct Definition {
        spec: Spec, traits: Traits, own_prompt: Option<String>, next: Option<Box<(Spec, Traits)>>,
        #[serde(default)] fallback: Option<Box<(Spec, Traits)>>,
        #[serde(default)] relieved: Option<Box<(Spec, Traits)>>,
    }
    struct Traits {
        converses: bool, resumes_unseen: bool, headless: bool, has_prompt: bool, picks_conversation: bool,
        #[serde(default)] picks_new_ids: bool, #[serde(default)] expects_hooks: bool,
        capped: bool, saves_nothing: bool, streams_input: bool, forgets_prompt: bool, #[serde(default)] prompts_itself: bool,
        resumes_unprompted: bool, warm_up: Duration, fails_silently: bool, #[serde(default)] cap: Cap,
        #[serde(default)] has_transcript: bool, #[serde(default)] starts_unprompted: bool,
    }
    enum Pause { Off, Until(Moment), Indefinite }
    struct Alerts { typed_at: Option<Moment>, owed: Option<OwedAlert> }
    struct OwedAlert { on: Topic, message: String, about: Option<(Phase, Moment)> }
}

// What outlasts a run.
records! {
    struct Lasting {
        conversation: Conversation, in_force: InForce, attempt: Option<Attempt>, budget: Budget,
        last_run: LastRun, subagents: Subagents, detectors: Detectors, api: ApiHealth, dice: Dice,
        #[serde(default)] work: Work,
    }
    struct Conversation {
        session: Option<String>, dir: Option<PathBuf>, has_history: bool, is_command_sound: bool,
        was_prompted: bool, is_cut_short: bool, last_prompt: Option<String>, untaken_prompt: Option<String>,
        #[serde(default)] losses: Vec<String>, last_turn: Option<LastTurn>, whereabouts: Whereabouts,
        #[serde(default)] follow_up: Option<String>, #[serde(default)] turns_ended: u64,
        #[serde(default)] latest_dir: Option<PathBuf>,
    }
    enum Whereabouts { InRun { since: Timestamp }, InBackground { moved: Move, is_saved: bool } }
    struct Move { session: String, job: String, place: String, open_with: String, at: Timestamp }
    enum NextRun { Resume(Option<String>), ResumeWithAdvice(String), WithHandover, Trial, FromScratch, Task(String) }
    struct InForce { settings: BTreeMap<String, Setting>, was_typed_at: bool, transcript: Option<PathBuf> }
    struct Setting { value: String, has_changed: bool, certainty: Certainty }
    enum Certainty { Stated, InDoubt, Expected, Contradicted { shown: String, since: Moment } }
    struct Attempt {
        next: NextRun, replaced: Option<(Conversation, InForce)>, last_output: Option<LastOutput>,
    }
    enum LastOutput { Nothing, NoConversation }
    struct Budget {
        started: Moment, restarts: u32, recent: Vec<Moment>, fruitless: u32, has_started_fresh: bool,
        has_launched: bool, held_up: Option<(Moment, u32)>, was_fed: bool, #[serde(default)] has_retried_login: bool,
    }
    struct LastRun {
        was_executed: bool, exit: Option<Exit>, was_downed: bool, write_up: Option<(u64, RunId)>,
    }
    struct Subagents { entries: Vec<Subagent> }
    struct Subagent {
        id: String, r#type: String, state: SubagentState, inferred: bool, announced: bool,
        in_background: bool, heard_at: Moment,
    }
    struct ApiHealth { outage: Option<Outage> }
    struct Outage { trouble: Trouble, why: String, found_at: Moment, role: Role, is_over: bool }
    enum Role { Alone, Scout, Held, Released(Moment) }
    struct Dice { seed: u64 }
}

// Tasks.
records! {
    #[derive(Default)]
    struct Work {
        queue: Queue, rounds: Option<Rounds>, questions: Questions, spending: Spending, night: Night,
        #[serde(default)] handover: Handover,
    }
    #[derive(Default)]
    struct Handover {
        is_due: bool, resets_at: Option<Timestamp>, last_answer: Option<String>, first_settings: Option<InForce>,
    }
    #[derive(Default)]
    struct Queue { entries: Vec<QueueEntry>, last_number: u32, listed: Vec<u64>, has_failure: bool }
    struct QueueEntry { task: Task, tally: Option<Tally>, listed_as: Option<u64>, is_past: bool }
    struct Rounds {
        next: RoundNext, first_round: u32, turns_before: u64, turns_judged: u64, lost_checks: u32,
        history: RoundHistory, wants_survey: bool,
    }
    enum RoundNext {
        Turn, Check { ticket: u64, since: Moment }, Survey, FollowUp, End { state: TaskState, why: Option<String> },
    }
    struct RoundHistory { base: Option<String>, files: Option<u64>, failure: Option<u64>, unchanged: u32 }
    #[derive(Default)]
    struct Questions {
        closing: Option<(String, Moment)>, dialog: Option<(String, Moment)>, declined: Option<QuestionKind>,
        settled_turns: u64, decisions: u32, has_person: bool,
    }
    #[derive(Default)]
    struct Spending { total: Option<Tally>, capped: Tally, has_warned: bool }
    #[derive(Default)]
    struct Night { ends: Option<Timestamp>, clocks: (Moment, Timestamp) }
}

// The detectors.
records! {
    struct Detectors {
        stall: Stalls, probe: Prober, api_error: ApiErrors, loops: Loops, limit: UsageLimit,
        ownership: Ownership, #[serde(default)] mismatch: Mismatches, #[serde(default)] goal: Pursuit,
    }
    #[derive(Default)]
    enum Pursuit { #[default] Unseen, Running, Owed, LeftStopped }
    #[derive(Default)]
    struct Mismatches {
        blind_since: Option<Moment>, untold: Option<(Topic, String)>, has_told_of_screen: bool, has_told_of_hooks: bool,
    }
    struct Stalls { has_warned: bool }
    struct Prober { history: ProbeHistory, present: ProbedRun }
    struct ProbeHistory {
        last_probe: Option<Timestamp>, last_reply: Option<Timestamp>, misses: u32,
        last_kill: Option<(Moment, Timestamp)>, kills: u32,
    }
    struct ProbedRun {
        sent_at: Moment, ticket: u64, is_out: bool, has_answered: bool, is_triggered: bool, is_checked: bool,
        has_complained: bool, silence: Silence,
    }
    struct Silence { has_dump: bool, dump_attempts: u32, continued_at: Option<u32> }
    struct ApiErrors { wait: Option<Duration> }
    struct Loops {
        trails: Vec<Trail>, found: Option<Cycle>, ended: Vec<u64>, #[serde(default)] unended: Vec<UnendedCall>,
    }
    struct UnendedCall {
        subagent: Option<String>, id: String, what: String, digest: u64, #[serde(default)] has_run: bool,
    }
    struct Trail {
        subagent: Option<String>, digests: Vec<u64>, called_at: Timestamp, #[serde(default)] latest: TrailEnd,
    }
    #[derive(Default)]
    enum TrailEnd { #[default] Result, Reply, Batch, Call }
    struct Cycle { subagent: Option<String>, digests: Vec<u64>, is_told: bool }
    struct UsageLimit { episode: Option<LimitEpisode>, stated_reset: Option<Timestamp> }
    struct LimitEpisode {
        began: Timestamp, message: String, reset_at: Option<Timestamp>, next_try: Timestamp, tries: usize,
        #[serde(default)] blind_tries: usize, goes_on_by_itself: bool, is_too_long: bool,
        clocks: (Moment, Timestamp), #[serde(default)] is_told_of: bool,
    }
    struct Ownership {
        viewers: Option<usize>, is_released: bool, is_owner_gone: bool, lost_at: Option<Moment>,
        is_hurried: bool,
    }
}

// A run.
records! {
    struct Run {
        lifecycle: Lifecycle, activity: Activity, remedies: Remedies, typing: Typing, choosing: Choosing,
        dialogs: Dialogs,
    }
    struct Lifecycle {
        id: RunId, launched: Moment, origin: Origin, process: Option<Identity>, intent: Option<Intent>,
        was_unattended: bool, end: Option<End>, ending_since: Option<Moment>,
    }
    enum Origin { Command, Restart }
    enum Intent {
        Stop { why: String }, Replace { next: NextRun, why: String }, Revive { why: String },
        Recover { next: NextRun, why: String }, Close { why: String }, OutOfTime { why: String },
        GiveUp { why: String }, Dismiss, Retire, Finish { phase: Phase, why: String },
    }
    struct End { exit: Exit, after_keys: bool, fed: bool, at: Option<Timestamp> }
    struct Remedies { in_hand: Option<RemedyInHand>, nudges: usize, captures: Captures }
    struct RemedyInHand { plan: Plan, why: String, held_by: Option<String>, captured_at: Moment }
    struct Captures { awaited: Vec<(u64, Moment)>, traced_at: Option<Moment> }
}

// A run's activity.
records! {
    struct Activity {
        display: Display, hooks: Hooks, startup: Startup, turns: Turns, clock: StallClock, progress: Progress,
        result: TaskResult, has_quit: bool,
        #[serde(default)] waits: Waits, #[serde(default)] commands: Commands, interrupted_at: Option<Moment>,
        #[serde(default)] transcript: Transcript,
    }
    #[derive(Default)]
    struct Transcript {
        trace: Option<Trace>, unhooked_since: Option<Moment>, #[serde(default)] stepped_at: Option<Timestamp>,
        #[serde(default)] has_output: bool,
    }
    enum Trace { Model, Tool(String), Over(Option<String>), CutShort }
    struct Display {
        vitals: Vitals, output_at: Moment, keys_at: Option<Moment>, showed_dialog: bool,
        answered_at: Option<Timestamp>,
    }
    struct Hooks {
        sender: Option<u32>, heard_at: Option<Moment>, begun_at: Option<Timestamp>, lines: u64,
        #[serde(default)] arrived_at: Option<Timestamp>, #[serde(default)] have_stopped: bool,
        #[serde(default)] completed_at: Option<Timestamp>,
    }
    struct Startup { readiness: Readiness, first_prompt: FirstPrompt, has_opened: bool, is_resumed: bool }
    enum Readiness { Silent, Stirring { since: Moment }, Ready }
    enum FirstPrompt { None, OnCommandLine, ToType(String), Overdue(String) }
    struct Turns {
        turn: Turn, count: u64, closing: Option<Closing>, is_compacting: bool, has_unnamed_tool: bool,
        asking: Option<String>, failure: Option<Failure>, halted_for: Option<String>, agreement: Agreement,
        #[serde(default)] is_compaction_automatic: bool, #[serde(default)] has_new_end: bool,
    }
    enum Turn { None, Expected, Shown, Open { tools: Vec<Tool> } }
    #[derive(Default)]
    struct Waits { awaited: Vec<Awaited>, since: Moment, wakes_by: Option<Moment> }
    #[derive(Default)]
    struct Commands {
        horizon: Option<Timestamp>, worked_at: Option<Moment>, #[serde(default)] first_tool_at: Option<Timestamp>,
    }
    struct Tool { id: String, what: String }
    struct Closing { due: Moment, outcome: Outcome, message: Option<String> }
    struct Failure { kind: FailureKind, message: String, reset_at: Option<Timestamp> }
    enum Agreement { Agreed, Disputed { since: Moment }, DisplayBelieved }
    struct StallClock {
        since: Moment, excused_until: Moment, #[serde(default)] spent_on_retries: Duration, had_tool_time: bool,
    }
    struct Progress {
        at: Option<Moment>, has_spent: bool, #[serde(default)] is_presumed: bool, received_at: Option<Moment>,
        logged_at: Option<Moment>, outputs: Vec<u64>,
    }
    struct TaskResult { conclusion: Option<Conclusion>, printed_at: Option<Timestamp> }
    struct Conclusion { at: Moment, is_printed: bool, has_background: bool }
}

// A run's keyboard.
records! {
    struct Typing { job: Option<TypingJob>, ours_at_keys: Option<u64>, #[serde(default)] has_loose_interrupt: bool }
    struct TypingJob {
        text: Option<String>, purpose: Purpose, next: NextKey, since: Moment, interrupted_at: Option<Moment>,
        writing: Option<u64>, turns: u64, keys: u64, looked_at: Moment,
    }
    enum Purpose { Send, Opening, FollowUp, Remedy { plan: Plan, why: String } }
    enum NextKey {
        Interrupt, LeaveInsert, InterruptAgain, Stop, Paste, See { before: Option<u64> }, Insert, Submit, Confirm,
    }
    struct Choosing { choice: Option<Choice> }
    struct Choice {
        question: String, #[serde(default)] form: Option<(String, u64)>, moves: Vec<DialogMove>, event: Option<Fact>, appearance: u64, is_awaited: bool,
        last_key: Option<(u64, Moment)>, writing: Option<(u64, u64)>, since: Moment, looked_at: Moment,
        #[serde(default)] keys: u32, #[serde(default)] sequel: Option<Fact>,
    }
    enum DialogMove { To(usize), ToField, ToLastRow, Enter, Type(String), NextPage, Dismiss }
    struct Dialogs {
        requests: Requests, answered: u64, open: Option<(QuestionKind, u64)>, known: Option<KnownDialog>,
    }
    struct KnownDialog { text: u64, request: Option<u64>, is_permission: bool, keys: u64, is_entered: bool }
    struct Requests { waiting: Vec<Request> }
    struct Request {
        request: ToolRequest, call: Option<String>, subagent: Option<String>, is_shown: bool,
        is_entered: bool,
    }
}
