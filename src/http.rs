//! What every request that sheepdog makes has in common.

use ureq::Agent;
use ureq::config::ConfigBuilder;
use ureq::typestate::AgentScope;

/// A client that talks only to the address it is given. A proxy or a redirect would hand a token or
/// an alert to a server that nobody named, and its answer to a probe would not be the agent's.
pub fn direct() -> ConfigBuilder<AgentScope> {
    Agent::config_builder()
        .proxy(None)
        .max_redirects(0)
        .user_agent(concat!("sheepdog/", env!("CARGO_PKG_VERSION")))
}
