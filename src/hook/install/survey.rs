//! Finding the hooks in a settings file, and sheepdog's among them.

use anyhow::Result;
use jsonc_parser::ast::{Object, ObjectProp, Value};

use super::json::Document;
use super::mark::Origin;

pub const HOOKS: &str = "hooks";

pub struct Survey<'a> {
    pub table: Option<&'a ObjectProp<'a>>,
    pub events: &'a [ObjectProp<'a>],
    /// In the file's order.
    pub entries: Vec<Entry<'a>>,
}

/// One of sheepdog's hooks, with what holds it.
pub struct Entry<'a> {
    pub origin: Origin,
    pub event: &'a ObjectProp<'a>,
    pub group: &'a Object<'a>,
    pub hook: &'a Object<'a>,
    /// The index of the hook's group in the event's list, and the hook's index in that group.
    pub place: (usize, usize),
    /// Whether its group has nothing else: no other hook, and no matcher.
    pub fills_group: bool,
}

impl<'a> Survey<'a> {
    /// Fails if the hooks have the wrong shape.
    pub fn of(document: &'a Document<'a>) -> Result<Self> {
        let mut survey = Self { table: None, events: &[], entries: Vec::new() };
        let Some(root) = &document.root else { return Ok(survey) };
        survey.table = unique_property(document, object(document, root, "the settings")?, HOOKS)?;
        let Some(table) = survey.table else { return Ok(survey) };
        let table = object(document, &table.value, "`hooks`")?;
        survey.events = &table.properties;
        // Gemini CLI has kept settings such as `enabled` among the events.
        for event in survey.events.iter().filter(|it| !it.name.as_str().starts_with(char::is_lowercase)) {
            let name = event.name.as_str();
            unique_property(document, table, name)?;
            let groups = list(document, &event.value, &format!("`hooks.{name}`"))?;
            for (group_index, group) in groups.iter().enumerate() {
                let what = format!("each item of `hooks.{name}`");
                let group = object(document, group, &what)?;
                let Some(hooks) = unique_property(document, group, HOOKS)? else {
                    return Err(document.mistake(group, &format!("{what} must have a `hooks` list")));
                };
                let hooks = list(document, &hooks.value, &format!("`hooks` in {what}"))?;
                let fills_group = hooks.len() == 1 && group.properties.len() == 1;
                for (index, hook) in hooks.iter().enumerate() {
                    let hook = object(document, hook, &format!("each hook of `hooks.{name}`"))?;
                    let origin = hook.get_string("command").and_then(|command| Origin::of(&command.value));
                    survey.entries.extend(origin.map(|origin| Entry {
                        origin,
                        event,
                        group,
                        hook,
                        place: (group_index, index),
                        fills_group,
                    }));
                }
            }
        }
        Ok(survey)
    }

    /// What the file was before the first install, if sheepdog's entries are still there to say.
    pub fn origin(&self) -> Option<Origin> {
        let mut origins = self.entries.iter().map(|entry| entry.origin);
        origins.find(|origin| !matches!(origin, Origin::Settings | Origin::EmptyList))
    }
}

pub fn is_empty(value: &Value) -> bool {
    value.as_array().is_some_and(|list| list.elements.is_empty())
        || value.as_object().is_some_and(|object| object.properties.is_empty())
}

fn object<'a>(document: &Document, value: &'a Value<'a>, what: &str) -> Result<&'a Object<'a>> {
    value.as_object().ok_or_else(|| document.mistake(value, &format!("{what} must be an object")))
}

fn list<'a>(document: &Document, value: &'a Value<'a>, what: &str) -> Result<&'a [Value<'a>]> {
    let list = value.as_array().ok_or_else(|| document.mistake(value, &format!("{what} must be a list")))?;
    Ok(&list.elements)
}

/// Finds `key`, and fails if it is given twice. Only one of the two would count, and removing it would
/// activate the other.
fn unique_property<'a>(
    document: &Document,
    object: &'a Object<'a>,
    key: &str,
) -> Result<Option<&'a ObjectProp<'a>>> {
    let mut found = object.properties.iter().filter(|property| property.name.as_str() == key);
    match (found.next(), found.next()) {
        (_, Some(second)) => Err(document.mistake(second, &format!("`{key}` is given twice"))),
        (first, None) => Ok(first),
    }
}
