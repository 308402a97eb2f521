//! Tells a dialog from the one before it. After several calls at once, nothing comes between their dialogs.

use crate::model::{QuestionKind, ToolRequest, text};
use crate::policy::Dialog;
use crate::policy::record::stored_as;

/// What is remembered of the dialog that a person has been told of.
#[derive(Clone, Debug)]
pub struct KnownDialog {
    /// A digest of its text. The options are left out, because one may be a field that a person types in.
    text: u64,
    request: Option<u64>,
    is_permission: bool,
    /// The count of a person's keys when it was first seen.
    keys: u64,
    /// Sheepdog has pressed Enter at it.
    is_entered: bool,
}

stored_as!(struct KnownDialog => KnownDialog { text, request, is_permission, keys, is_entered });

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Succession {
    Same,
    /// Its text has changed after what may have been an answer.
    Likely,
    /// It is about another request. A CLI may also swap two such dialogs with nobody at them.
    Certain,
}

impl KnownDialog {
    pub(super) fn of(dialog: &Dialog, request: Option<&ToolRequest>, keys: u64) -> Self {
        Self {
            text: digest_of(dialog),
            request: request.map(|request| text::digest(request.text())),
            is_permission: dialog.kind == QuestionKind::Permission,
            keys,
            is_entered: false,
        }
    }

    pub(super) fn has_text_of(&self, dialog: &Dialog) -> bool {
        self.text == digest_of(dialog)
    }

    pub(super) fn note_enter(&mut self) {
        self.is_entered = true;
    }

    /// Compares the dialog on the screen with this one, and remembers it if it is another.
    pub(super) fn follow(&mut self, dialog: &Dialog, shown: Self) -> Succession {
        let was_typed_at = shown.keys != self.keys;
        let is_about_permission = (self.is_permission || shown.is_permission) && !dialog.options.is_empty();
        let succession = match self.request.zip(shown.request) {
            _ if shown.text == self.text => Succession::Same,
            Some((old, new)) if old != new => Succession::Certain,
            _ if self.is_entered => Succession::Likely,
            // Keys that answer nothing also change a text: they expand a request, or move through a form or a menu.
            None if was_typed_at && is_about_permission => Succession::Likely,
            _ => Succession::Same,
        };
        // The hook that shows a changed text to be another dialog's may be late, so the old text is kept for then.
        let is_in_doubt = was_typed_at || (self.request.is_some() && shown.request.is_none());
        if succession != Succession::Same {
            *self = shown;
        } else if shown.text == self.text || !is_in_doubt {
            self.text = shown.text;
            self.request = shown.request.or(self.request);
        }
        succession
    }
}

/// Without white space, so that it is the same at any width.
fn digest_of(dialog: &Dialog) -> u64 {
    text::digest(dialog.text.split_whitespace().collect::<String>())
}
