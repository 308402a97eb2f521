//! Turns an agent that release 0.1.0 stored into a record of format 2.
//!
//! A field that is missing becomes `null`, so a damaged record is refused when the result is read.

use serde_json::{Value, json};

pub fn migrate(agent: &Value) -> Value {
    let (stage, life) = (&agent["stage"], &agent["life"]);
    let live = stage.get("live");
    let stage = match (live, stage.get("backoff")) {
        (Some(old), _) => json!({"live": run(old)}),
        (_, Some(old)) => json!({"backoff": with_next_run(old)}),
        _ => stage.clone(),
    };
    json!({"stage": stage, "context": context(life), "lasting": lasting(life, live)})
}

/// An object with some fields of another. Each is `name`, or `new=old` if it is renamed.
fn pick(old: &Value, fields: &str) -> Value {
    let field = |field: &str| {
        let (name, old_name) = field.split_once('=').unwrap_or((field, field));
        (name.to_owned(), old[old_name].clone())
    };
    Value::Object(fields.split_whitespace().map(field).collect())
}

/// The same with more fields, and `null` for `null`.
fn convert(old: &Value, fields: &str, more: Value) -> Value {
    match (pick(old, fields), more) {
        (Value::Object(picked), Value::Object(more)) if !old.is_null() => {
            picked.into_iter().chain(more).collect()
        }
        _ => Value::Null,
    }
}

fn context(life: &Value) -> Value {
    let pause = match &life["paused"] {
        Value::Null => json!("off"),
        pause if pause["until"].is_null() => json!("indefinite"),
        pause => json!({"until": pause["until"]}),
    };
    let next = life["next"].get(0).map(|spec| json!([spec, traits(&life["next"][1])]));
    let definition =
        convert(life, "spec own_prompt", json!({"traits": traits(&life["traits"]), "next": next}));
    convert(life, "phase since trouble run alerts tickets", json!({"definition": definition, "pause": pause}))
}

fn traits(old: &Value) -> Value {
    let fields = "converses headless has_prompt picks_conversation capped forgets_prompt resumes_unprompted \
                  warm_up fails_silently";
    convert(old, fields, json!({"resumes_unseen": false, "saves_nothing": false, "streams_input": false}))
}

fn lasting(life: &Value, live: Option<&Value>) -> Value {
    let conversation = convert(
        &life["conversation"],
        "session dir has_history is_command_sound=ever_began was_prompted=ever_prompted is_cut_short=cut_short \
         last_prompt untaken_prompt=untaken last_turn",
        json!({"whereabouts": {"in_run": {"since": jiff::Timestamp::UNIX_EPOCH}}}),
    );
    let budget = convert(
        &life["budget"],
        "restarts=total recent fruitless has_started_fresh=salvaged has_launched held_up",
        json!({"started": life["started"], "was_fed": live.is_some_and(|run| run["end"]["fed"] == true)}),
    );
    // A run that has not opened its conversation yet is still attempting to.
    let attempt = live.filter(|run| run["work"]["began"] == false).map(|_| json!({"next": {"resume": null}}));
    json!({
        "conversation": conversation,
        "in_force": {"settings": {}, "was_typed_at": live.is_some_and(|run| !run["keys_at"].is_null())},
        "attempt": attempt,
        "budget": budget,
        "last_run": pick(life, "was_executed=executed exit=last_exit was_downed=downed write_up"),
        "subagents": life["subagents"],
        "detectors": detectors(life, live.unwrap_or(&Value::Null)),
        "api": pick(life, "outage"),
        "dice": pick(life, "seed"),
    })
}

/// `run` is `null` if there is no live run.
fn detectors(life: &Value, run: &Value) -> Value {
    let (probing, episode) = (&run["probing"], &run["probing"]["episode"]);
    let number = |old: &Value| old.as_u64().unwrap_or(0);
    let present = json!({
        "sent_at": number(&probing["sent_at"]),
        "ticket": number(&probing["ticket"]),
        "is_out": probing["is_out"] == true,
        "has_answered": probing["has_answered"] == true,
        "is_triggered": probing["triggered"] == true,
        "is_checked": probing["is_checked"] == true,
        "has_complained": probing["has_complained"] == true,
        "silence": {
            "has_dump": episode["dumped"] == true,
            "dump_attempts": number(&episode["dump_attempts"]),
            "continued_at": episode["continued_at"],
        },
    });
    let limit = "began message reset_at next_try tries goes_on_by_itself=is_attended is_too_long clocks=read";
    let ownership = "viewers is_released=released is_owner_gone=owner_gone lost_at is_hurried=hurried";
    json!({
        "stall": {"has_warned": run["ladder"]["warned"] == true},
        "probe": {"history": life["probes"], "present": present},
        "api_error": {"wait": run["ladder"]["error_wait"]},
        "loops": life["loops"],
        "limit": {"episode": convert(&life["limit"], limit, json!({})), "stated_reset": run["limit_resets_at"]},
        "ownership": pick(&life["tether"], ownership),
    })
}

/// Enter was the key that was pressed with the wanted option selected.
fn choice(old: &Value) -> Value {
    let moves = match &old["option"] {
        option if old["last_key"][0] == *option => json!([]),
        option if old["writing"][1] == *option => json!(["enter"]),
        option => json!([{"to": option}, "enter"]),
    };
    convert(
        old,
        "question is_awaited last_key writing since looked_at",
        json!({"moves": moves, "appearance": 0}),
    )
}

fn run(old: &Value) -> Value {
    let (ladder, choosing) = (&old["ladder"], &old["choosing"]);
    let intent = match old["intent"].as_object().and_then(|intent| intent.iter().next()) {
        Some((name, fields)) if fields.get("wish").is_some() => json!({name: with_next_run(fields)}),
        _ => old["intent"].clone(),
    };
    let origin = if old["first"] == true { "command" } else { "restart" };
    let lifecycle = "id launched process was_unattended=was_alone end ending_since";
    let pending = &ladder["pending"];
    json!({
        "lifecycle": convert(old, lifecycle, json!({"origin": origin, "intent": intent})),
        "activity": activity(old),
        "remedies": {
            "in_hand": convert(pending, "why held_by captured_at", json!({"plan": plan(&pending["plan"])})),
            "nudges": ladder["rung"],
            "captures": pick(ladder, "awaited=captures traced_at"),
        },
        "typing": typing(&old["typing"]),
        "choosing": {"choice": choice(&choosing["choice"])},
        "dialogs": {"requests": {"waiting": []}, "answered": choosing["made"]},
    })
}

fn typing(old: &Value) -> Value {
    let mut typing = old.clone();
    if let Some((plan, why)) = old["job"]["purpose"].as_object().and_then(|purpose| purpose.iter().next()) {
        typing["job"]["purpose"] = json!({"remedy": {"plan": plan, "why": why}});
    }
    typing
}

fn activity(run: &Value) -> Value {
    let work = &run["work"];
    let readiness = match &work["stirred_at"] {
        _ if work["started"] == true => json!("ready"),
        Value::Null => json!("silent"),
        since => json!({"stirring": {"since": since}}),
    };
    let first_prompt = match &run["owed_prompt"] {
        Value::Null if work["expects_prompt"] == true => json!("on_command_line"),
        Value::Null => json!("none"),
        prompt => json!({"to_type": prompt}),
    };
    let turn = match (work["turn"] == true, work["shown_turn"] == true) {
        (true, _) => json!({"open": pick(work, "tools")}),
        (false, true) => json!("shown"),
        (false, false) => json!("none"),
    };
    let agreement = match &work["contradicted"] {
        Value::Null => json!("agreed"),
        pair if pair[1] == true => json!("display_believed"),
        pair => json!({"disputed": {"since": pair[0]}}),
    };
    let turns = "count=turns closing is_compacting=compacting has_unnamed_tool asking failure halted_for";
    let startup = json!({"readiness": readiness, "first_prompt": first_prompt, "is_resumed": run["resumed"]});
    json!({
        "display": convert(run, "vitals output_at keys_at", pick(work, "showed_dialog answered_at")),
        "hooks": convert(work, "sender heard_at=hooked_at begun_at", pick(run, "lines=lines_heard")),
        "startup": convert(work, "has_opened=began", startup),
        "turns": convert(work, turns, json!({"turn": turn, "agreement": agreement})),
        "clock": pick(work, "since=waiting_since excused_until had_tool_time"),
        "progress": run["progress"],
        "result": {"conclusion": run["result"], "printed_at": work["printed_at"]},
        "has_quit": run["quit"],
    })
}

/// The same fields, with `next` for `wish`.
fn with_next_run(old: &Value) -> Value {
    let next = match &old["wish"] {
        wish if wish == "salvage" => json!("with_handover"),
        wish if wish == "over" => json!("from_scratch"),
        wish if wish.get("advise").is_some() => pick(wish, "resume_with_advice=advise"),
        resume => resume.clone(),
    };
    convert(old, "until why", json!({"next": next}))
}

fn plan(old: &Value) -> Value {
    match old.get("restart") {
        Some(wish) if wish == "salvage" => json!("restart_with_handover"),
        Some(_) => json!("restart"),
        None if old == "shed" => json!("restart_for_memory"),
        None if old == "recover" => json!("ordered_kill"),
        None => old.clone(),
    }
}
