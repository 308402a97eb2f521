//! Putting sheepdog's entries into the text of a settings file, and taking them out. No text is no file.
//!
//! The text is parsed anew after each step, the last included, so what comes out is known to be sound.

use anyhow::{Context, Result};
use jsonc_parser::ast::{ObjectProp, Value};
use jsonc_parser::common::Ranged;
use serde::Serialize;
use serde_json::json;

use super::json::{self, Document};
use super::mark::Origin;
use super::survey::{self, Entry, HOOKS, Survey};
use crate::kinds::Cli;

#[derive(Serialize)]
struct Group<'a> {
    hooks: [Hook<'a>; 1],
}

#[derive(Serialize)]
struct Hook<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    r#type: &'static str,
    command: String,
    timeout: u64,
}

pub fn install(text: Option<&str>, cli: &Cli, command: &str) -> Result<String> {
    let (exists, text) = (text.is_some(), text.unwrap_or_default());
    let document = Document::parse(text)?;
    let survey = Survey::of(&document)?;
    let origin = match survey.table {
        _ if !exists => Origin::NoFile,
        _ if document.root.is_none() => Origin::BlankFile,
        Some(table) if survey::is_empty(&table.value) => Origin::EmptyTable,
        _ => survey.origin().unwrap_or(Origin::Settings),
    };
    let text = if document.root.is_none() { bare_root(text) + text } else { text.into() };
    settle(text, |document, survey| match renew(document, survey, cli, command)? {
        Some(renewed) => Ok(Some(renewed)),
        None => add(document, survey, cli, command, origin),
    })
}

pub fn remove(text: &str) -> Result<Option<String>> {
    let document = Document::parse(text)?;
    let survey = Survey::of(&document)?;
    if survey.entries.is_empty() {
        return Ok(Some(text.into()));
    }
    let origin = survey.origin();
    let text = settle(text.into(), |document, survey| {
        let spare =
            |table: &&ObjectProp| origin != Some(Origin::EmptyTable) && survey::is_empty(&table.value);
        Ok(match survey.entries.last() {
            Some(entry) => Some(without(document, entry)),
            None => survey.table.filter(spare).map(|table| document.without(table.range)),
        })
    })?;
    Ok(match origin {
        Some(Origin::NoFile) if text.trim() == "{}" => None,
        Some(Origin::BlankFile) => Some(text.strip_prefix(&bare_root(&text)).unwrap_or(&text).into()),
        _ => Some(text),
    })
}

fn bare_root(text: &str) -> String {
    format!("{{}}{}", json::newline(text))
}

/// Takes steps until there is none left to take.
fn settle(mut text: String, step: impl Fn(&Document, &Survey) -> Result<Option<String>>) -> Result<String> {
    loop {
        let document = Document::parse(&text)?;
        match step(&document, &Survey::of(&document)?)? {
            Some(next) => text = next,
            None => return Ok(text),
        }
    }
}

/// Corrects one thing that an earlier install left. An entry keeps its place among the user's hooks.
fn renew(document: &Document, survey: &Survey, cli: &Cli, command: &str) -> Result<Option<String>> {
    for (index, entry) in survey.entries.iter().enumerate().rev() {
        let is_repeated = survey.entries[..index].iter().any(|other| other.event.range == entry.event.range);
        if is_repeated || !cli.events().contains(&entry.event.name.as_str()) {
            return Ok(Some(without(document, entry)));
        }
        let command = entry.origin.mark(command);
        if let Some(old) = entry.hook.get_string("command").filter(|old| old.value != command) {
            return document.replacing(old.range, &command).map(Some);
        }
        if let Some(old) =
            entry.hook.get_number("timeout").filter(|old| old.value.parse() != Ok(cli.hook_timeout()))
        {
            return document.replacing(old.range, &cli.hook_timeout()).map(Some);
        }
    }
    Ok(None)
}

/// Adds the first thing that is missing.
fn add(
    document: &Document,
    survey: &Survey,
    cli: &Cli,
    command: &str,
    origin: Origin,
) -> Result<Option<String>> {
    let Some(table) = survey.table else {
        let root = document.root.as_ref().context("there are no settings")?;
        return document.with(root, Some(HOOKS), &json!({})).map(Some);
    };
    let has_entry = |name: &str| survey.entries.iter().any(|entry| entry.event.name.as_str() == name);
    let Some(name) = cli.events().iter().find(|name| !has_entry(name)) else { return Ok(None) };
    let label = cli.hooks().settings.as_ref().and_then(|settings| settings.label.as_deref());
    let group = |origin: Origin| Group {
        hooks: [Hook {
            name: label,
            r#type: "command",
            command: origin.mark(command),
            timeout: cli.hook_timeout(),
        }],
    };
    let added =
        match survey.events.iter().find(|event| event.name.as_str() == *name).map(|event| &event.value) {
            Some(list) if survey::is_empty(list) => document.with(list, None, &group(Origin::EmptyList)),
            Some(list) => document.with(list, None, &group(origin)),
            None => document.with(&table.value, Some(name), &[group(origin)]),
        };
    added.map(Some)
}

/// Takes out an entry, with whatever was made for it and holds nothing else.
fn without(document: &Document, entry: &Entry) -> String {
    let fills_list = matches!(&entry.event.value, Value::Array(list) if list.elements.len() == 1);
    document.without(match entry.fills_group {
        true if fills_list && entry.origin != Origin::EmptyList => entry.event.range(),
        true => entry.group.range(),
        false => entry.hook.range(),
    })
}
