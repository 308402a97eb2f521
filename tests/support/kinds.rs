//! The built-in CLIs.

use sheepdog::model::Kind;

pub const CLAUDE: Kind = Kind::named("claude");
pub const CODEX: Kind = Kind::named("codex");
pub const GEMINI: Kind = Kind::named("gemini");
pub const OPENCODE: Kind = Kind::named("opencode");
pub const QWEN: Kind = Kind::named("qwen");
pub const COPILOT: Kind = Kind::named("copilot");
pub const PI: Kind = Kind::named("pi");
