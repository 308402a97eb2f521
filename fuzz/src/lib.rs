//! Makes a fuzz target of each property that `tests/inputs` checks.

#[path = "../../tests/inputs/properties/mod.rs"]
pub mod properties;

#[macro_export]
macro_rules! target {
    ($property:ident) => {
        libfuzzer_sys::fuzz_target!(init: $crate::allow_caught_panics(), |bytes: &[u8]| {
            $crate::properties::$property(bytes)
        });
    };
}

/// libFuzzer's hook aborts at every panic, but sheepdog catches those of the screen model. One that
/// is not caught still aborts.
pub fn allow_caught_panics() {
    let abort = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !panic.location().is_some_and(|place| place.file().contains("vt100")) {
            abort(panic);
        }
    }));
}
