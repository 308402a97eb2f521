//! `schema`: the two settings files as JSON Schema, for editors and linters.
//!
//! Each schema is derived from the types that the file is read into.

use anyhow::Result;
use schemars::Schema;
use schemars::transform::{RecursiveTransform, Transform};
use serde_json::json;

use crate::cli::Context;
use crate::cli::args::SettingsFile;
use crate::config::{Config, Project};
use crate::kinds;
use crate::model::schema;

pub fn schema(cx: &Context, file: SettingsFile) -> Result<u8> {
    let mut schema = match file {
        SettingsFile::Project => schema::of::<Project>(),
        SettingsFile::Config => schema::of::<Config>(),
    };
    RecursiveTransform(suggest_kinds).transform(&mut schema);
    cx.out.show(schema.as_value(), |schema| format!("{schema:#}"))?;
    Ok(0)
}

fn suggest_kinds(schema: &mut Schema) {
    if schema.get("title").is_some_and(|title| title == schema::KIND) {
        schema.insert("examples".into(), json!(Vec::from_iter(kinds::built_in())));
    }
}
