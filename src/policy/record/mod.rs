//! How an agent is stored.
//!
//! `format` declares the record, apart from the parts' private structs. Each part says with `stored_as!` which
//! of its fields go where, so renaming a field changes that line and no stored byte.
//!
//! A new field of the record needs `#[serde(default)]`. Any other change to it needs a new [`FORMAT`] and a
//! migration, like the one in `from_format_1`.

pub mod format;
mod from_format_1;

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::remedy::Plan;
use super::{Agent, Failure, FailureKind, LastOutput, Moment};
use crate::model::{
    Awaited, Cap, Exit, Fact, Identity, LastTurn, Outcome, Phase, QuestionKind, RunId, Spec, SubagentState,
    Tally, Task, TaskState, ToolRequest, Topic, Trouble,
};
use crate::protocol::keeper::Vitals;

const FORMAT: u64 = 2;

#[derive(Serialize)]
struct Versioned {
    format: u64,
    record: format::Agent,
}

impl Serialize for Agent {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Versioned { format: FORMAT, record: self.save() }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Agent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut stored = Value::deserialize(deserializer)?;
        // Format 1 did not state its number.
        let record = match stored.get("format").map_or(Some(1), Value::as_u64) {
            Some(1) => from_format_1::migrate(&stored),
            Some(FORMAT) => stored["record"].take(),
            _ => return Err(Error::custom(format!("format {} is a later release's", stored["format"]))),
        };
        serde_json::from_value(record).map(Self::load).map_err(Error::custom)
    }
}

/// A value that has a place in the record.
pub trait Stored {
    type Record;

    fn save(&self) -> Self::Record;
    fn load(record: Self::Record) -> Self;
}

/// Maps a part's fields, or an enum's variants, to those of a type in `format`.
///
/// `field as name` stores a field under another name. Fields after `without` are not stored, and are loaded
/// with their default. The compiler rejects a list that leaves out a field on either side.
macro_rules! stored_as {
    (struct $part:ident => $record:ident { $($field:ident $(as $name:ident)?),* $(,)? }
        $(without { $($unstored:ident),* })?) => {
        impl $crate::policy::record::Stored for $part {
            type Record = $crate::policy::record::format::$record;

            fn save(&self) -> Self::Record {
                $(let $field = $crate::policy::record::Stored::save(&self.$field);)*
                $crate::policy::record::format::$record { $($($name:)? $field),* }
            }

            fn load(record: Self::Record) -> Self {
                let $crate::policy::record::format::$record { $($($name:)? $field),* } = record;
                Self {
                    $($field: $crate::policy::record::Stored::load($field),)*
                    $($($unstored: Default::default(),)*)?
                }
            }
        }
    };
    (enum $part:ident => $record:ident {
        $($variant:ident $(($value:ident))? $({ $($field:ident),* })?),* $(,)?
    }) => {
        impl $crate::policy::record::Stored for $part {
            type Record = $crate::policy::record::format::$record;

            fn save(&self) -> Self::Record {
                match self {
                    $(Self::$variant $(($value))? $({ $($field),* })? => {
                        $crate::policy::record::format::$record::$variant
                            $(($crate::policy::record::Stored::save($value)))?
                            $({ $($field: $crate::policy::record::Stored::save($field)),* })?
                    })*
                }
            }

            fn load(record: Self::Record) -> Self {
                match record {
                    $($crate::policy::record::format::$record::$variant $(($value))? $({ $($field),* })? => {
                        Self::$variant
                            $(($crate::policy::record::Stored::load($value)))?
                            $({ $($field: $crate::policy::record::Stored::load($field)),* })?
                    })*
                }
            }
        }
    };
}
pub(super) use stored_as;

/// For types whose JSON is fixed elsewhere: by `model`, by `protocol` or by their words.
macro_rules! stored_unchanged {
    ($($type:ty),* $(,)?) => {$(
        impl Stored for $type {
            type Record = Self;

            fn save(&self) -> Self {
                Clone::clone(self)
            }

            fn load(record: Self) -> Self {
                record
            }
        }
    )*};
}

stored_unchanged! {
    bool, u32, u64, usize, String, PathBuf, Duration, Timestamp, Moment,
    Awaited, Exit, Fact, FailureKind, Identity, LastTurn, Outcome, Phase, Plan, QuestionKind, RunId, Spec, SubagentState,
    Cap, Tally, Task, TaskState, ToolRequest, Topic, Trouble, Vitals,
}

stored_as!(struct Failure => Failure { kind, message, reset_at });
stored_as!(enum LastOutput => LastOutput { Nothing, NoConversation });

impl<T: Stored> Stored for Option<T> {
    type Record = Option<T::Record>;

    fn save(&self) -> Self::Record {
        self.as_ref().map(T::save)
    }

    fn load(record: Self::Record) -> Self {
        record.map(T::load)
    }
}

impl<T: Stored> Stored for Box<T> {
    type Record = Box<T::Record>;

    fn save(&self) -> Self::Record {
        Box::new(T::save(self))
    }

    fn load(record: Self::Record) -> Self {
        Box::new(T::load(*record))
    }
}

impl<A: Stored, B: Stored> Stored for (A, B) {
    type Record = (A::Record, B::Record);

    fn save(&self) -> Self::Record {
        (self.0.save(), self.1.save())
    }

    fn load((a, b): Self::Record) -> Self {
        (A::load(a), B::load(b))
    }
}

impl<T: Stored> Stored for Vec<T> {
    type Record = Vec<T::Record>;

    fn save(&self) -> Self::Record {
        self.iter().map(T::save).collect()
    }

    fn load(record: Self::Record) -> Self {
        record.into_iter().map(T::load).collect()
    }
}

impl<T: Stored> Stored for VecDeque<T> {
    type Record = Vec<T::Record>;

    fn save(&self) -> Self::Record {
        self.iter().map(T::save).collect()
    }

    fn load(record: Self::Record) -> Self {
        record.into_iter().map(T::load).collect()
    }
}

impl<T: Stored> Stored for BTreeMap<String, T> {
    type Record = BTreeMap<String, T::Record>;

    fn save(&self) -> Self::Record {
        self.iter().map(|(key, value)| (key.clone(), value.save())).collect()
    }

    fn load(record: Self::Record) -> Self {
        record.into_iter().map(|(key, value)| (key, T::load(value))).collect()
    }
}
