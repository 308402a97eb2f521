//! `schema`: the two settings files as JSON Schema, for editors and linters.
//!
//! Each schema is derived from the types that the file is read into.

use anyhow::Result;

use crate::cli::Context;
use crate::cli::args::SettingsFile;
use crate::config::{Config, Project};
use crate::model::schema;

pub fn schema(cx: &Context, file: SettingsFile) -> Result<u8> {
    let schema = match file {
        SettingsFile::Project => schema::of::<Project>(),
        SettingsFile::Config => schema::of::<Config>(),
    };
    cx.out.show(schema.as_value(), |schema| format!("{schema:#}"))?;
    Ok(0)
}
