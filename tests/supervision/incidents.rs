//! Agents whose API fails for all of them at once.

use crate::support::{Sandbox, until};

#[test]
fn three_that_fail_together_get_one_alert_and_go_on_one_after_another() {
    let (sandbox, names) = (Sandbox::new(), ["a", "b", "c"]);
    for name in names {
        sandbox.stand_in(name, &[], &[], "think until outage; error; say recovered");
        sandbox.wait(name, "thinking");
    }
    sandbox.write("outage", "");
    names.iter().for_each(|name| sandbox.wait_for_screen(name, "● recovered"));
    until("every nudge to be logged", || names.iter().all(|name| sandbox.remedies(name) == ["nudge"]));

    let told = ["incident.opened", "incident.closed", "alert", "remedy"];
    let events = sandbox.all_events();
    let story: Vec<_> =
        events.iter().filter_map(|it| it["type"].as_str()).filter(|it| told.contains(it)).collect();
    assert_eq!(story[..2], ["incident.opened", "alert"]);
    // The scout's nudge may be logged just after the answer that it brought.
    assert!(story[2..4].contains(&"incident.closed") && story[4..] == ["remedy", "remedy"], "{story:?}");
}
